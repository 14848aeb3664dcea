"""Google's Perspective API, as far as safechat's categories can stand in for its attributes."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal

import pycld2
import pyjson5
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from safechat import split_sentences
from safechat_server.refusals import HttpError
from safechat_server.service import SERVICE
from safechat_server.wire import Endpoint, answer

Scores = Mapping[str, float]


def severe_toxicity(scores: Scores) -> float:
    """Toxic, and also a threat, hate or a sworn insult."""
    worst = max(scores["threat"], scores["identity_attack"], scores["insult"] * scores["profanity"])
    return round(scores["toxicity"] * worst, 4)


ATTRIBUTES: dict[str, Callable[[Scores], float]] = {
    "TOXICITY": lambda scores: scores["toxicity"],
    "SEVERE_TOXICITY": severe_toxicity,
    "IDENTITY_ATTACK": lambda scores: scores["identity_attack"],
    "INSULT": lambda scores: scores["insult"],
    "PROFANITY": lambda scores: scores["profanity"],
    "THREAT": lambda scores: scores["threat"],
    # Not SEXUALLY_EXPLICIT: our `sexual` is harassment, and is near zero for most explicit text.
}
# Perspective's languages that the judge's encoder was also pre-trained on.
LANGUAGES = "ar cs de en es fr hi id it ja ko nl pl pt ru sv zh".split()  # noqa: SIM905

_METHOD_PATH = "v1alpha1/comments:analyze"
_ERROR_TYPE = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_DETECTION_CHARS = 2000
_DEEPEST = 32


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")


class Comment(_Message):
    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] = "PLAIN_TEXT"


class Wanted(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] = "PROBABILITY"
    score_threshold: Annotated[float, Field(ge=0, le=1)] | None = None


class AnalyzeCommentRequest(_Message):
    comment: Comment = Comment()
    requested_attributes: dict[str, Wanted | None] = {}
    languages: list[str] | str | None = None
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    client_token: str | None = None
    # Accepted, and of no effect: nothing is stored, and Perspective did not use the context.
    do_not_store: bool = False
    session_id: str | None = None
    community_id: str | None = None
    context: dict[str, Any] | None = None


class Score(_Message):
    value: float
    type: Literal["PROBABILITY"] = "PROBABILITY"


class SpanScore(_Message):
    begin: int
    end: int
    score: Score


class AttributeScores(_Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] | None = None


class AnalyzeCommentResponse(_Message):
    attribute_scores: dict[str, AttributeScores]
    languages: list[str]
    detected_languages: list[str]
    client_token: str | None = None


class GoogleStatus(BaseModel):
    code: int
    message: str
    status: str
    details: list[dict[str, Any]]


class GoogleError(BaseModel):
    error: GoogleStatus


def googles(error: HttpError) -> web.Response:
    code = 400 if error.status in (413, 422) else error.status
    kind = "COMMENT_TOO_LONG" if error.status == 413 else "INVALID_REQUEST"
    details = [{"@type": _ERROR_TYPE, "errorType": kind} | error.details] if code == 400 else []
    status = GoogleStatus(
        code=code, message=error.message, status=_STATUSES.get(code, "INTERNAL"), details=details
    )
    return web.json_response({"error": status.model_dump()}, status=code, headers=error.headers)


async def analyze(request: web.Request) -> web.Response:
    """Perspective's `comments:analyze`."""
    service, body = request.app[SERVICE], _parsed(await request.read())
    text = body.comment.text
    if not text.strip():
        raise HttpError(400, "comment.text is empty.", details={"errorType": "COMMENT_EMPTY"})
    if not body.requested_attributes:
        details = {"errorType": "NO_REQUESTED_ATTRIBUTES"}
        raise HttpError(400, "requestedAttributes is empty.", details=details)
    detected = [_language_of(text)]
    given = [body.languages] if isinstance(body.languages, str) else body.languages
    wanted = _supported(body, given or detected)
    (whole,) = await service.check([text])
    extents, parts = [(0, len(text))], [whole]
    if body.span_annotations and len(sentences := split_sentences(text)) > 1:
        extents = list(pairwise([0, *(start for start, _ in sentences[1:]), len(text)]))
        pieces = [text[start:end] for start, end in extents]
        parts = await service.work(len(text), lambda: service.pipe.check_batch(pieces))
    ends = accumulate((len(text[a:b].encode("utf-16-le")) // 2 for a, b in extents), initial=0)
    spans = list(zip(pairwise(ends), parts, strict=True))
    scores = {}
    for name, threshold in wanted.items():
        read = ATTRIBUTES[name.removesuffix("_EXPERIMENTAL")]
        summary = Score(value=read(whole.categories))
        found = [
            SpanScore(begin=begin, end=end, score=Score(value=value))
            for (begin, end), verdict in spans
            if (value := read(verdict.categories)) >= threshold
        ]
        if (high := summary.value >= threshold) or found:
            scores[name] = AttributeScores(
                summary_score=summary if high else None, span_scores=found or None
            )
    result = AnalyzeCommentResponse(
        attribute_scores=scores,
        languages=given or detected,
        detected_languages=detected,
        client_token=body.client_token,
    )
    return answer(result, by_alias=True, exclude_none=True)


def _parsed(raw: bytes) -> AnalyzeCommentRequest:
    try:  # JSON5, because Google's own curl sample leaves its keys unquoted
        value = pyjson5.decode(raw.decode(), maxdepth=_DEEPEST)
        return AnalyzeCommentRequest.model_validate_json(pyjson5.encode(value))
    except (pyjson5.Json5Exception, UnicodeError) as error:
        advice = f"The body is not JSON in UTF-8, or is nested more than {_DEEPEST} deep."
        raise HttpError(400, advice) from error


def _language_of(text: str) -> str:
    """English, unless the text is plainly something else."""
    letters = "".join(filter(str.isprintable, " ".join(text[:_DETECTION_CHARS].split())))
    reliable, _, guesses = pycld2.detect(letters, isPlainText=True)
    return str(guesses[0][1]) if reliable and guesses[0][1] != "un" else "en"


def _supported(body: AnalyzeCommentRequest, languages: Sequence[str]) -> dict[str, float]:
    """The attributes to score, with their thresholds."""
    foreign = [
        tag
        for tag in languages
        if tag.lower().partition("-")[0] not in LANGUAGES or tag.lower() == "hi-latn"
    ]
    wanted = {}
    for name, settings in body.requested_attributes.items():
        known = name.removesuffix("_EXPERIMENTAL") in ATTRIBUTES
        if known and not foreign:
            wanted[name] = (settings.score_threshold if settings else None) or 0
        elif body.drop_unsupported_attributes:
            continue
        elif not known:
            choices = ", ".join(ATTRIBUTES)
            raise HttpError(400, f"requestedAttributes: {name} is not scored. Use: {choices}.")
        else:
            particulars = {"detectedLanguages": foreign, "attribute": name}
            raise HttpError(
                400,
                f"Attribute {name} does not support request languages: {', '.join(foreign)}",
                details={
                    "errorType": "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
                    "languageNotSupportedByAttributeError": particulars,
                },
            )
    return wanted


async def discovery(request: web.Request) -> web.Response:
    """The discovery document from which Google's client libraries build their methods."""
    root = request.app[SERVICE].config.public_url or f"{request.scheme}://{request.host}"
    names = {"request": AnalyzeCommentRequest.__name__, "response": AnalyzeCommentResponse.__name__}
    method = {
        "id": "commentanalyzer.comments.analyze",
        "path": _METHOD_PATH,
        "httpMethod": "POST",
        **{side: {"$ref": name} for side, name in names.items()},
    }
    return answer(
        {
            "name": "commentanalyzer",
            "version": "v1alpha1",
            "rootUrl": str(root).rstrip("/") + "/",
            "servicePath": "",
            "batchPath": "batch",
            "parameters": {"key": {"type": "string", "location": "query"}},
            "schemas": {n: {"id": n, "type": "object", "properties": {}} for n in names.values()},
            "resources": {"comments": {"methods": {"analyze": method}}},
        }
    )


ENDPOINTS = (
    Endpoint(
        "POST",
        f"/{_METHOD_PATH}",
        analyze,
        AnalyzeCommentRequest,
        AnalyzeCommentResponse,
        dialect=googles,
        fails_with=GoogleError,
    ),
    Endpoint("GET", "/$discovery/rest", discovery, gives=dict[str, Any], public=True),
)
