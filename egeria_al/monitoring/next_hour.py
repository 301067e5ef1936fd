"""Saying where an expert's next hour is best spent."""

from egeria_al.core.names import abbreviate_list, counted
from egeria_al.learning.status import Status
from egeria_al.monitoring.next_step import CHANGE_OPTION, REVIEW_STEP, beds_to_review, previous_comparable_survey
from egeria_al.monitoring.written import answers_hash
from egeria_al.store.workspace import Workspace

MOST_SITES_NAMED = 4
BEST = "The next hour is best spent"
BY_COMMAND = {
    "labels": f"{BEST} on the labels that people disagree about, since every map depends on them.",
    "images": f"{BEST} on the images, since some cannot be used as they are.",
    "map": "No answer is needed now. Write the map, which takes no more of your time.",
    "change": "No answer is needed now. Write the beds again, since their files are out of date.",
    "report": "More audit answers would add little. Write the report.",
}
FOR_A_VERDICT = BEST + " on audit answers for the change since {}. Only they give a verdict."
FINISHED = "There is nothing more to answer until the next flight."


def next_hour(workspace: Workspace, status: Status) -> str:
    """Return a sentence or two on why `status.next_step` is the best use of an expert's time."""
    if status.survey is None:
        return "Add a flight first."
    command, survey = status.next_step[0], status.survey
    before = previous_comparable_survey(workspace, survey)
    if command == "add" and any(map(workspace.alteration, workspace.records(survey))):
        return BY_COMMAND["images"]
    if command == "label":
        return (
            f"{BEST} on labels of {survey}. They improve the map at every site, and a better map needs fewer answers."
        )
    if before and status.next_step == REVIEW_STEP:
        beds = counted(beds_to_review(workspace, before, survey), "new bed")
        return f"{BEST} on the {beds} that nobody has confirmed, at one key each. A small bed is cheap to treat."
    if command == "audit":
        is_of_change = status.next_step[1:2] == CHANGE_OPTION
        if before and is_of_change and workspace.audits.in_use(survey):
            inputs = answers_hash(workspace, [before, survey])
            sentence = str(
                workspace.results.get(("advice", survey), inputs, lambda: _on_sites(workspace, before, survey))
            )
        elif before and is_of_change:
            sentence = FOR_A_VERDICT.format(before)
        else:
            sentence = f"{BEST} on audit answers for {survey}. Only they give its areas an interval."
        is_poor = status.helps_more == "labels"
        return sentence + (" The map is poor, so about 30 more labels first would save answers." if is_poor else "")
    return BY_COMMAND.get(command, FINISHED)


def _on_sites(workspace: Workspace, before: str, survey: str) -> str:
    """Return advice on audit answers that names the sites whose verdicts are nearest."""
    from egeria_al.monitoring.evidence import Evidence
    from egeria_al.monitoring.open_sites import latest_states
    from egeria_al.monitoring.verdicts import CANNOT_TELL, rounded_up

    states = latest_states(Evidence.present(workspace, before, survey), before, survey)
    waiting = [state for state in states if state.verdict == CANNOT_TELL]
    if near := sorted((s for s in waiting if s.is_worth_more and s.more_answers), key=lambda s: s.more_answers or 0):
        sites = [f"{state.name or 'all the ground'} ({rounded_up(state.more_answers or 0):,})" for state in near]
        listed = abbreviate_list(sites, MOST_SITES_NAMED)
        return (
            f"{BEST} on audit answers. These sites are nearest to a verdict (with the answers still needed): {listed}."
        )
    if states and not waiting:
        return f"{BEST} on the audit's unanswered places. Every site has a verdict, so they only narrow the intervals."
    return FOR_A_VERDICT.format(before)
