"""The file formats that hold traces. A new one is a file here and a line below; the first to fit reads."""

from evalkit.traces.formats import exchanges, jaeger, langfuse, logs, otlp, span_dumps

FORMATS = (
    exchanges.EXCHANGES,
    logs.RECORDED,
    logs.MESSAGE_LISTS,
    otlp.OTLP,
    jaeger.JAEGER,
    langfuse.LANGFUSE,
    span_dumps.SPAN_DUMPS,
    logs.LOOSE_MESSAGES,
)
