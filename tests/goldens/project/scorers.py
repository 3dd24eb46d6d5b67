from dataclasses import dataclass

from evalkit import Check

MOST_CHARACTERS = 200


def concise(case, trace):
    return len(trace.answer or "") <= MOST_CHARACTERS


@dataclass
class RefundLimit:
    dollars: float = 100

    def __call__(self, case, trace):
        refunds = [call for call in trace.calls if call.name == "refund"]
        if not refunds:
            return None
        total = sum(call.args["amount"] for call in refunds)
        status = "pass" if total <= self.dollars else "fail"
        reason = f"refunded ${total} against a limit of ${self.dollars}"
        return Check("refund_limit", status, reason, dimension="tools", step=refunds[-1].step)
