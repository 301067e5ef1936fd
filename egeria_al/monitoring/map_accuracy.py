"""Telling from the audit answers how good a survey's map is, and so whether labels or answers would help more."""

from dataclasses import replace

from egeria_al.core.parallel import no_progress
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.status import Status
from egeria_al.learning.train import is_up_to_date, stored_model
from egeria_al.monitoring.estimates import estimate_map, too_few_answers
from egeria_al.monitoring.evidence import Evidence
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.survey_map import mapped_figures, survey_map

# A verdict takes places in proportion to the map's error rate. Below this accuracy a few dozen labels, which serve
# every site, usually save more answers than they cost.
POOR_ACCURACY = 0.7


def with_accuracy(store: FeatureStore, status: Status) -> Status:
    """Add the target's accuracy on the survey's present map to a status, if there are answers and a trained model."""
    workspace, survey = store.workspace, status.survey
    if (
        survey is None
        or not workspace.audits.in_use(survey)
        or too_few_answers(Evidence.present(workspace, survey), survey)
    ):
        return status
    model = stored_model(workspace)
    if model is None or not is_up_to_date(store, model, survey):
        return status
    chosen = survey_map(store, survey, None, model, RunOptions(no_progress))
    whole, _ = estimate_map(workspace, chosen, mapped_figures(workspace, chosen), with_zones=False)
    target = workspace.classes.names[workspace.target]
    if whole is None or not (right := whole[target].users_accuracy) or not (found := whole[target].producers_accuracy):
        return status
    helps = "labels" if min(right.value, found.value) < POOR_ACCURACY else "answers"
    return replace(status, users_accuracy=right.value, producers_accuracy=found.value, helps_more=helps)
