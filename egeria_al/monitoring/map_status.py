"""Telling a survey's mapped areas and its accuracy for `status`, from stored results where nothing has changed."""

from dataclasses import replace

from egeria_al.core.parallel import no_progress
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.status import Status
from egeria_al.learning.surveys import Surveys
from egeria_al.mapping.summary import Cover
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.monitoring.written import REPORT, inputs_hash

# A verdict takes places in proportion to the map's error rate. Below this accuracy a few dozen labels, which serve
# every site, usually save more answers than they cost.
POOR_ACCURACY = 0.7


def cached_figures(store: FeatureStore, survey: str) -> dict[str, Cover] | None:
    """Return the class totals of a survey's current map without a model, or None if that map has not been counted."""
    workspace = store.workspace
    if not Surveys.of(store).has_map(survey):
        return None
    inputs = Surveys.of(store).basis(survey), MapInputs.present(workspace, survey).identity(workspace)
    mapped = workspace.results.find(("mapped", survey), inputs)
    return mapped and {name: Cover(**cover) for name, cover in mapped.items()}


def with_accuracy(store: FeatureStore, status: Status) -> Status:
    """Add the target's accuracy on the survey's present map to a status, if there are answers and a trained model."""
    workspace, survey = store.workspace, status.survey
    if survey is None or not workspace.audits.in_use(survey):
        return status
    slot, inputs = ("accuracy", survey), inputs_hash(store, REPORT, [survey])
    if (accuracies := workspace.results.find(slot, inputs)) is None:
        if (accuracies := _measure(store, survey)) is None:
            return status
        workspace.results.put(slot, inputs, accuracies)
    if not accuracies:
        return status
    helps = "labels" if min(accuracies) < POOR_ACCURACY else "answers"
    return replace(status, users_accuracy=accuracies[0], producers_accuracy=accuracies[1], helps_more=helps)


def _measure(store: FeatureStore, survey: str) -> list[float] | None:
    """Return the target's user's and producer's accuracy, or nothing. Return None if the model is out of date."""
    from egeria_al.learning.train import is_up_to_date, stored_model
    from egeria_al.monitoring.estimates import estimate_map, too_few_answers
    from egeria_al.monitoring.evidence import Evidence
    from egeria_al.monitoring.map_cache import RunOptions
    from egeria_al.monitoring.survey_map import mapped_figures, survey_map

    workspace = store.workspace
    if too_few_answers(Evidence.present(workspace, survey), survey):
        return []
    model = stored_model(workspace)
    if model is None or not is_up_to_date(store, model, survey):
        return None
    chosen = survey_map(store, survey, None, model, RunOptions(no_progress))
    whole, _ = estimate_map(workspace, chosen, mapped_figures(workspace, chosen), with_zones=False)
    target = workspace.classes.names[workspace.target]
    if whole is None or not (right := whole[target].users_accuracy) or not (found := whole[target].producers_accuracy):
        return []
    return [right.value, found.value]
