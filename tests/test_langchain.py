import pytest
from langchain_core.language_models import FakeListChatModel, FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from samples import CIVIL, FINE, RUDE, SWORN, THREAT, UNSWORN

from safechat_langchain import GuardedChatModel

CALL = {"name": "track", "args": {"parcel": 7}, "id": "1", "type": "tool_call"}
USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
WAYS = ["invoke", "ainvoke", "stream", "astream"]


async def ask(model, way, messages):
    result = getattr(model, way)(messages)
    if way.endswith("invoke"):
        return await result if way == "ainvoke" else result
    first, *rest = list(result) if way == "stream" else [chunk async for chunk in result]
    return first + rest


@pytest.mark.parametrize("way", WAYS)
async def test_the_model_gets_civil_messages_and_the_caller_civil_text(pipe, way):
    seen, picture = [], {"type": "image", "url": "https://a.example/van.png"}
    inner = RunnableLambda(lambda m: seen.append(m) or m) | FakeListChatModel(responses=[SWORN])
    model = GuardedChatModel(model=inner, pipeline=pipe)
    asked = [SystemMessage(RUDE), HumanMessage([{"type": "text", "text": RUDE}, picture])]
    answer = await ask(model, way, asked)
    assert answer.text == UNSWORN
    assert answer.response_metadata["safechat"]["user"] == "rephrase"
    assert (await ask(model, way, THREAT)).text == pipe.policy.replies["threat"]
    assert seen == [[asked[0], HumanMessage([{"type": "text", "text": CIVIL}, picture])]]


@pytest.mark.parametrize("way", WAYS)
async def test_tool_calls_pass_unless_their_words_are_blocked(pipe, way):
    class WithTools(FakeMessagesListChatModel):
        def bind_tools(self, tools):
            return self.model_copy(update={"responses": drafts})

    thought = {"type": "reasoning", "reasoning": RUDE}
    drafts = [
        AIMessage(words, tool_calls=[CALL], usage_metadata=USAGE)
        for words in ("", [thought, {"type": "text", "text": FINE}], THREAT)
    ]
    model = GuardedChatModel(model=WithTools(responses=[]), pipeline=pipe).bind_tools([])
    silent = await ask(model, way, "Where is the van?")
    assert (silent.text, silent.tool_calls, silent.usage_metadata) == ("", [CALL], USAGE)
    so_far = ["Where is the van?", silent, ToolMessage("At the depot.", tool_call_id="1")]
    spoken = await ask(model, way, so_far)
    assert (spoken.content, spoken.tool_calls) == (FINE, [CALL])
    blocked = await ask(model, way, so_far)
    assert (blocked.text, blocked.tool_calls) == (pipe.policy.replies["fallback"], [])
    assert blocked.response_metadata["finish_reason"] == "content_filter"


async def test_no_event_carries_an_unjudged_draft(pipe):
    model = GuardedChatModel(model=FakeListChatModel(responses=[f"{FINE} {THREAT}"]), pipeline=pipe)

    async def node(question):
        return await model.ainvoke(question)

    events = [event async for event in RunnableLambda(node).astream_events("Where is the van?")]
    streamed = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(streamed) == f"{FINE} {pipe.policy.replies['fallback']}"
    assert "kill" not in str(events)
