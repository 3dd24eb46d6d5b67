"""Reads what evalkit stored or printed, without the parts that vary from run to run."""

import json
import re

NUMBER = r"-?\d[\d.e-]*"
# Python versions sum floats differently in the last digits.
LONG_FLOAT = r"\d+\.\d{13,}(?:e-\d+)?"
RUN_ID = r"\d{8}-\d{6}-\d{3}"
ANY_PORT = "127.0.0.1:0"
WIDTH = 200


def normalize(text):
    """Take the run ids, ports and rounding errors out of any text."""
    text = re.sub(RUN_ID, "RUN", text)
    text = re.sub(r"127\.0\.0\.1:\d+", ANY_PORT, text)
    return re.sub(LONG_FLOAT, lambda found: repr(round(float(found[0]), 10)), text)


def zero_times(text):
    """Set the measured times in JSON text to zero."""
    text = re.sub(rf'("(?:seconds|latency)": ?)(?:{NUMBER}|\[[\d., ]+\])', r"\g<1>0", text)
    return re.sub(r"[\d.]+ m?s(?=, within the budget)", "0 s", text)


def zero_column(csv, name):
    """Set a column of numbers to zero, and keep the rest as it is. No later column may hold a comma."""
    columns = csv.partition("\n")[0].split(",")
    later = len(columns) - columns.index(name) - 1
    return re.sub(rf",{NUMBER}(?=(?:,[^,\n]*){{{later}}}$)", ",0", csv, flags=re.MULTILINE)


def format_json(value, indent=""):
    """JSON with sorted keys, where a value that fits on a line takes one."""
    line = json.dumps(value, ensure_ascii=False, sort_keys=True)
    if len(line) <= WIDTH or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        ends, items = "[]", [format_json(item, inner) for item in value]
    else:
        ends = "{}"
        items = [f"{format_json(key)}: {format_json(value[key], inner)}" for key in sorted(value)]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def read_trials(run):
    """Each trial's result and trace, in order of case and trial, with shared values put in place."""
    shared, traces = read_lines(run / "shared.jsonl"), (run / "traces.jsonl").read_bytes()
    trials = []
    for result in sorted(read_lines(run / "results.jsonl"), key=lambda each: (each["case"], each["trial"])):
        trace = json.loads(traces[result.pop("trace_at") :].partition(b"\n")[0])
        for holder, key in [(trace, "tools"), *((message, "content") for message in trace["messages"])]:
            if isinstance(holder.get(key), int):
                holder[key] = shared[holder[key]]
        trials.append({"result": result, "trace": trace})
    return trials


def read_recordings(folder):
    """Each file's text, with its lines sorted, since trials end in any order."""
    return {
        path.name: "".join(sorted(normalize(zero_times(path.read_text("utf-8"))).splitlines(keepends=True)))
        for path in folder.glob("*.jsonl")
    }


def read_folder(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}
