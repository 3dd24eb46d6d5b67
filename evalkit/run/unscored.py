"""Ends a trial that another worker will score. Its recordings live in this one."""

from evalkit.core.case import Case
from evalkit.core.result import Result
from evalkit.core.trace import Ending, Trace
from evalkit.llm import Gateway, ModelError
from evalkit.scorers.masking import SavedChecks, mask_trial, recall_replay, unmask


def record_unscored(case: Case, trace: Trace, trial: int, gateway: Gateway) -> Trace:
    """Write the trial's new recordings, and return the trace to be scored."""
    if not gateway.recordings:
        return trace
    unmasked = recall_replay(case, trace, trial, gateway) or unmask(case, trace)
    unscored = Result(case.id, trial, "error", {}, recording=trace.recording)
    try:
        _, masked = mask_trial(case, unscored, unmasked, SavedChecks(case, unmasked), gateway)
    except ModelError as error:
        gateway.halt_if_fatal(error)
        return trace.model_copy(update={"ending": Ending.ERROR, "ending_detail": error.message})
    # Where a replay gave the agent placeholders, only a masked trace says so.
    if unmasked.saved is not None:
        return masked
    return unmasked.trace.model_copy(update={"recording": masked.recording})
