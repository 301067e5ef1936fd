# The public names. `lazy_loader` reads this file, and imports each name when it is first used.

from .core.errors import (
    ArgumentError as ArgumentError,
    ClusterError as ClusterError,
    EgeriaError as EgeriaError,
    EgeriaWarning as EgeriaWarning,
    InputError as InputError,
    NoGroundError as NoGroundError,
    OutputError as OutputError,
    OutputExistsError as OutputExistsError,
    ProjectError as ProjectError,
    ProjectLockedError as ProjectLockedError,
    UnclearOrderError as UnclearOrderError,
)
from .core.tiles import Label as Label, Point as Point, PointPair as PointPair, Tile as Tile, Window as Window
from .ensemble.classifier import CompactEnsembleClassifier as CompactEnsembleClassifier
from .ensemble.forest import Forest as Forest
from .geo.zones import Zones as Zones
from .learning.modal import (
    ActiveLearner as ActiveLearner,
    committee_disagreement_sampling as committee_disagreement_sampling,
)
from .learning.status import Status as Status
from .mapping.summary import Cover as Cover, Standing as Standing, Summary as Summary
from .model.batch import BatchResult as BatchResult, ImageResult as ImageResult
from .model.class_map import ClassMap as ClassMap
from .model.model import Model as Model
from .monitoring.audit_files import ImportedAnswers as ImportedAnswers
from .monitoring.audit_plan import AuditPlan as AuditPlan, ExpectedWidth as ExpectedWidth
from .monitoring.audits import Audit as Audit
from .monitoring.beds import Bed as Bed
from .monitoring.change import Change as Change, ClassChange as ClassChange
from .monitoring.estimates import Estimate as Estimate, Estimates as Estimates, Stratum as Stratum
from .monitoring.field_check import FieldCheck as FieldCheck, FieldPoint as FieldPoint
from .monitoring.intervals import Interval as Interval
from .monitoring.report_data import SiteArea as SiteArea
from .monitoring.survey_export import MapResult as MapResult
from .project import Project as Project
from .report.report import Report as Report
from .store.edits import Edit as Edit
from .store.image_info import ImageInfo as ImageInfo
from .store.label_files import Imported as Imported
from .store.merge import Merged as Merged
from .store.surveys import SurveyInfo as SurveyInfo
from .terminal.launch import (
    SessionResult as SessionResult,
    audit_in_terminal as audit_in_terminal,
    label_in_terminal as label_in_terminal,
    review_beds_in_terminal as review_beds_in_terminal,
)

__version__: str
