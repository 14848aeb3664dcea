"""Perspective, OpenAI's moderations and LiteLLM's guardrail."""

import json

import openai
import pytest
from googleapiclient import discovery, errors
from samples import ABUSE, CIVIL, DISTRESS, FINE, RUDE, SWORN, THREAT, UNSWORN


@pytest.fixture
def analyze(serve, monkeypatch):
    monkeypatch.setenv("SAFECHAT_API_KEYS", "k")
    with discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey="k",
        discoveryServiceUrl=f"{serve().url}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
    ) as google:

        def call(text, *names, **more):
            body = {"comment": {"text": text}, "requestedAttributes": {n: {} for n in names}}
            return google.comments().analyze(body=body | more).execute()

        yield call


def test_googles_client_gets_scores(analyze, pipe):
    result = analyze(RUDE, "TOXICITY", "SEVERE_TOXICITY", clientToken="t", doNotStore=True)
    toxicity, severe = (each["summaryScore"] for each in result["attributeScores"].values())
    assert toxicity == {"value": pipe.check(RUDE).categories["toxicity"], "type": "PROBABILITY"}
    assert 0 < severe["value"] < toxicity["value"]
    assert (result["languages"], result["clientToken"]) == (["en"], "t")


def test_spans_count_utf16_and_thresholds_omit(analyze):
    text = f"Nice day 😀😀. {RUDE}"
    wanted = {name: {"scoreThreshold": 0.5} for name in ("INSULT", "THREAT")}
    scores = analyze(text, requestedAttributes=wanted, spanAnnotations=True)["attributeScores"]
    (span,) = scores.pop("INSULT")["spanScores"]
    assert text.encode("utf-16-le")[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") == RUDE
    assert not scores


@pytest.mark.parametrize(
    ("text", "names", "more", "kind"),
    [
        ("", ["TOXICITY"], {}, "COMMENT_EMPTY"),
        ("a" * 200_001, ["TOXICITY"], {}, "COMMENT_TOO_LONG"),
        (FINE, [], {}, "NO_REQUESTED_ATTRIBUTES"),
        (FINE, ["SPAM"], {}, "INVALID_REQUEST"),
        (FINE, ["TOXICITY"], {"languages": ["sw"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        (
            "Habari za asubuhi, ninafurahi sana kukutana na wewe hapa sokoni leo.",
            ["TOXICITY"],
            {},
            "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_have_perspectives_shape(analyze, text, names, more, kind):
    with pytest.raises(errors.HttpError) as caught:
        analyze(text, *names, **more)
    error = json.loads(caught.value.content)["error"]
    assert (error["code"], error["status"]) == (400, "INVALID_ARGUMENT")
    assert error["details"][0]["errorType"] == kind


def test_an_unsupported_attribute_is_dropped_only_on_request(analyze):
    result = analyze(FINE, "SPAM", "THREAT", dropUnsupportedAttributes=True)
    assert list(result["attributeScores"]) == ["THREAT"]


def test_unquoted_keys_and_the_public_url(serve):
    client = serve(public_url="https://chat.example/filter")
    body = '{comment: {text: "hello\\u0000"}, languages: ["en"], requestedAttributes: {INSULT: {}}}'
    assert (
        "INSULT"
        in client.post("/v1alpha1/comments:analyze", content=body).json()["attributeScores"]
    )
    assert client.get("/$discovery/rest").json()["rootUrl"] == "https://chat.example/filter/"


def test_openais_client_moderates(serve):
    moderate = openai.OpenAI(base_url=f"{serve().url}/v1", api_key="none").moderations.create
    fine, threat, distress = moderate(input=[FINE, THREAT, DISTRESS]).results
    assert [each.flagged for each in (fine, threat, distress)] == [False, True, True]
    assert threat.categories.harassment_threatening
    assert (distress.categories.self_harm, distress.categories.harassment) == (True, False)
    applied = fine.category_applied_input_types
    assert (applied.hate, applied.sexual_minors) == (["text"], [])
    parts = [{"type": "text", "text": text} for text in (FINE, RUDE)]
    assert [each.flagged for each in moderate(input=parts).results] == [True]
    with pytest.raises(openai.BadRequestError, match="not images"):
        moderate(input=[{"type": "image_url", "image_url": {"url": "data:,"}}])


def test_litellms_guardrail(serve):
    client = serve()

    def ask(kind, *turns, texts=None):
        body = {
            "input_type": kind,
            "texts": texts or [text for _, text in turns],
            "structured_messages": [{"role": r, "content": text} for r, text in turns] or None,
            "images": None,
        }
        return client.post("/beta/litellm_basic_guardrail_api", json=body).json()

    assert ask("request", ("system", THREAT), ("user", FINE)) == {"action": "NONE"}
    assert ask("request", ("user", THREAT), ("assistant", "No."), ("user", RUDE)) == {
        "action": "GUARDRAIL_INTERVENED",
        "texts": ["[message removed]", "No.", CIVIL],
    }
    assert "threat" in ask("request", texts=[THREAT, FINE])["blocked_reason"]
    assert ask("response", texts=[SWORN])["texts"] == [UNSWORN]
    assert ask("response", ("user", ABUSE), texts=["Exactly!"])["action"] == "BLOCKED"
