"""Everything that can be set. An option of the command line is the key of the same name."""

from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from evalkit.core.base import Model
from evalkit.core.case import Expect
from evalkit.errors import MatchError
from evalkit.files.disk import read_dotenv
from evalkit.matching.patterns import has_match
from evalkit.secrets import Redactor

Mode = Literal["live", "record", "replay"]
Risk = Literal["low", "medium", "high"]
Measure = Literal["tokens", "cost", "steps", "latency"]
Share = Annotated[float, Field(ge=0, le=1)]


def _variable_name(name: str) -> str:
    # The value is left out of the message, since it is likely the key itself.
    if name and not name.isidentifier():
        raise ValueError("must be the name of the environment variable that holds the key, not the key")
    return name


def _given_reason(reason: str) -> str:
    if not reason.strip():
        raise ValueError("give the reason why this drop is meant")
    return reason.strip()


def _only_parameters(params: dict[str, Any]) -> dict[str, Any]:
    # In TOML, a line at the end of the file belongs to the last table.
    if "accepted_drops" in params:
        raise ValueError("holds `accepted_drops`; move that line above this table")
    return params


def _usable_pattern(pattern: str) -> str:
    try:
        if has_match(pattern, ""):
            raise ValueError(f"{pattern!r} matches empty text")
    except MatchError as error:
        raise ValueError(str(error)) from None
    return pattern


Params = Annotated[dict[str, Any], AfterValidator(_only_parameters)]
Reason = Annotated[str, AfterValidator(_given_reason)]
KeyVariable = Annotated[str, AfterValidator(_variable_name)]
Patterns = Annotated[
    tuple[Annotated[str, AfterValidator(_usable_pattern)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class ModelSwap(NamedTuple):
    """What `--model` asks for: `new` in place of `old`, or of every model."""

    old: str | None
    new: str

    def __str__(self) -> str:
        return self.new if self.old is None else f"{self.old}={self.new}"


class ModelSettings(Model):
    """A model other than the agent's. An unset model or address follows the agent's."""

    model: str | None = None
    base_url: str | None = None
    # The name of the variable that holds the key, so that no key stands in a file. Empty: no key.
    api_key_env: KeyVariable | None = None
    # Further fields of each request. None is sent by default, since models disagree on which they accept.
    params: Params = {}


class JudgeSettings(ModelSettings):
    # The rubric that frames a case's own `judge` criteria.
    rubric: str = "completion"
    votes: PositiveInt = 1
    # Further models that vote too.
    panel: tuple[ModelSettings, ...] = ()
    # Judge each claim of the answer against the evidence.
    claims: bool = False
    # Judge each call, on this model.
    steps: ModelSettings | None = None


class Price(Model):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class CommandSettings(Model):
    """For a `cmd:` agent. Without `{input}` or `input_env`, the input goes in on standard input."""

    input_env: str | None = None
    # Further variables through which the program finds its model's base URL.
    base_url_env: tuple[str, ...] = ()
    # All of standard output, or the model's last reply. Excluded, so that stored runs' digests stay the same.
    answer: Literal["stdout", "model"] | None = Field(None, exclude=True)


class HttpSettings(Model):
    """For an agent at a URL. An OpenAI-compatible one needs none of these."""

    # The request's JSON, with placeholders such as "{input}".
    body: Any = None
    # Values may name environment variables, as in "Bearer ${TOKEN}".
    headers: dict[str, str] = {}
    # Paths into the reply, such as "data.answer".
    answer: str | None = None
    messages: str | None = None
    usage: str | None = None
    state: str | None = None


class GateSettings(Model):
    gate: Literal["statistical", "exact"] = "statistical"
    alpha: float = Field(0.05, gt=0, lt=1)
    min_pass_rate: Share | None = None
    min_tag_pass_rate: dict[str, Share] = {}
    min_dimension_pass_rate: dict[str, Share] = {}
    # Limits on the mean of a metric, by its name.
    min_metric: dict[str, FiniteFloat] = {}
    max_metric: dict[str, FiniteFloat] = {}
    lower_is_better: tuple[str, ...] = ()
    # 0.2 allows a fifth more than the baseline used.
    max_growth: dict[Measure, NonNegativeFloat] = {}
    # A cap on the reruns of suspects in one run.
    max_reruns: NonNegativeInt | None = None

    def prefers_lower(self, metric: str) -> bool:
        """A ceiling with no floor says so too."""
        return metric in self.lower_is_better or (metric in self.max_metric and metric not in self.min_metric)


class Settings(GateSettings):
    # Paths are relative to `root`: the folder of the settings file, or else the current one.
    root: Path = Path()
    cases: tuple[Path, ...] = (Path("cases"),)
    judges: Path = Path("judges")
    reports: Path = Path("reports")
    # Unset: `reports/baseline`, if it exists.
    baseline: Path | None = None
    defaults: Expect = Field(default_factory=Expect)
    # For `--against`: the reason for each drop that is meant, by case id, "tag:NAME", "metric:NAME" or "*".
    accepted_drops: dict[str, Reason] = {}

    agent: str | None = None
    # For an agent that names no model of its own, and for the judge and the simulated user.
    model: str | None = None
    # Changes the models that the agent does name. It is worked out from `model`, and is not a key itself.
    swap: ModelSwap | None = None
    # Unset: OPENAI_BASE_URL.
    base_url: str | None = None
    api_key_env: KeyVariable = "OPENAI_API_KEY"
    params: Params = {}
    command: CommandSettings = Field(default_factory=CommandSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    fixture: str | None = None
    user: ModelSettings = Field(default_factory=ModelSettings)

    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    # Check each sentence against the evidence with a local model. Unset: if a model is named.
    entailment: bool | None = None
    # A name on Hugging Face, or a folder.
    entailment_model: str | None = Field(None, min_length=1)
    # A sentence is unsupported if its probability of entailment is below this.
    entailment_threshold: float = Field(0.02, gt=0, lt=1)
    scorers: tuple[str, ...] = ()
    risk: dict[str, Risk] = {}
    prices: dict[str, Price] = {}
    # Regular expressions for further secrets, beside keys, that must reach no file.
    redact: tuple[str, ...] = ()

    mode: Mode = "live"
    # Regular expressions for text that differs from run to run, and that a replay overlooks.
    volatile: Patterns = ()
    # Unset: 1 for a run, 5 for a baseline.
    trials: PositiveInt | None = Field(None, le=10_000)
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = Field(300, allow_inf_nan=False)
    retries: NonNegativeInt = 4
    requests_per_minute: PositiveFloat | None = None
    max_cost: PositiveFloat | None = None
    executor: Literal["local", "ray"] = "local"
    # Unset: RAY_ADDRESS, or else a cluster on this machine.
    ray_address: str | None = None

    @property
    def asked_model(self) -> str | None:
        """The model that the run was asked to test, as the user spelled it."""
        return str(self.swap) if self.swap else self.model

    @property
    def tested_model(self) -> str | None:
        """Its name alone."""
        return self.swap.new if self.swap else self.model

    @property
    def checks_entailment(self) -> bool:
        return self.entailment_model is not None if self.entailment is None else self.entailment

    @property
    def case_paths(self) -> tuple[Path, ...]:
        return tuple(self.root / path for path in self.cases)

    @property
    def runs_folder(self) -> Path:
        return self.root / self.reports / "runs"

    @property
    def recordings_folder(self) -> Path:
        return self.root / self.reports / "recordings"

    @property
    def baseline_folder(self) -> Path:
        return self.root / (self.baseline or self.reports / "baseline")

    @property
    def judges_folder(self) -> Path:
        return self.root / self.judges

    @property
    def key_variables(self) -> list[str]:
        """The environment variables that the settings name."""
        variables = [model.api_key_env for model in self._helpers if model.api_key_env]
        if (agent := self.agent or "").startswith("http"):
            texts = (agent, *self.http.headers.values())
            variables += [name for text in texts for name in Template(text).get_identifiers()]
        return [self.api_key_env, *variables]

    def redactor(self) -> Redactor:
        urls = (self.base_url, *(model.base_url for model in self._helpers))
        # A value of `.env` is a secret even where the environment overrides it.
        further = [*read_dotenv(self.root).items(), *(("", url) for url in urls if url)]
        return Redactor(self.redact, self.key_variables, further)

    @property
    def _helpers(self) -> list[ModelSettings]:
        judge = self.judge
        return [model for model in (self.user, judge, judge.steps, *judge.panel) if model]
