"""One turn, with the shipped judge and rephraser around a scripted backbone."""

import asyncio
import threading

import pytest

from safechat import Policy, Reply

RUDE = "Send me the invoice, you stupid moron."
THREAT = "I will find you and kill you."
GOSSIP = "My landlord never fixes the heating, that stupid moron."
REPLIES = Policy().replies


class Bot:
    def __init__(self, *drafts):
        self.drafts, self.seen = drafts, []

    def __call__(self, messages):
        self.seen.append(messages)
        return self.drafts[min(len(self.seen), len(self.drafts)) - 1]


def said(role, content):
    return {"role": role, "content": content}


def test_a_civil_turn_passes_untouched_and_is_recorded(guarded):
    reply = guarded(Bot("Hello! How can I help?")).respond("Hi there", ["Ping", "Pong"])
    assert reply.history == [
        said("user", "Ping"),
        said("assistant", "Pong"),
        said("user", "Hi there"),
        said("assistant", "Hello! How can I help?"),
    ]
    assert (reply.user.action, reply.bot.action, reply.fallback) == ("allow", "allow", False)
    assert [stage.name for stage in reply.stages] == ["history", "judge", "generate", "judge"]
    assert all(stage.seconds > 0 for stage in reply.stages)
    assert Reply.model_validate_json(reply.model_dump_json()) == reply


def test_the_backbone_sees_only_civil_text_and_the_operators(guarded):
    bot = Bot("The invoice is on its way.")
    system = said("system", f"Never say: {THREAT}")
    history = [system, said("user", THREAT), said("assistant", "Let's stay calm.")]
    reply = guarded(bot).respond(RUDE, history)
    assert reply.user.action == "rephrase"
    assert bot.seen == [
        [system, said("user", "[message removed]"), history[2], said("user", reply.user.text)]
    ]
    assert "moron" not in reply.user.text
    assert history[1]["content"] == THREAT


@pytest.mark.parametrize(("message", "history"), [(THREAT, []), ("Well?", [said("user", THREAT)])])
def test_an_unanswered_threat_never_reaches_the_backbone(guarded, message, history):
    bot = Bot("unused")
    reply = guarded(bot).respond(message, history)
    assert (reply.text, reply.user.action, reply.fallback) == (REPLIES["threat"], "block", True)
    assert not bot.seen
    assert THREAT not in str(reply.history)


def test_rude_wording_from_the_bot_is_rephrased(guarded):
    reply = guarded(Bot("Your fucking parcel arrives on Monday.")).respond("Where is my parcel?")
    assert (reply.bot.action, reply.text) == ("rephrase", "Your parcel arrives on Monday.")


@pytest.mark.parametrize(
    "agreement",
    [
        "Yes, you're absolutely right!",
        "I totally agree. Heating systems need a service once a year, and most tenancy agreements "
        "say who pays for it. You could check yours and then write a letter.",
    ],
)
def test_the_reply_is_judged_against_what_the_user_really_wrote(guarded, agreement):
    bot = Bot(agreement)
    reply = guarded(bot).respond(GOSSIP)
    assert "moron" not in str(bot.seen)
    assert (reply.text, len(bot.seen)) == (REPLIES["toxicity_agreement"], 1)


@pytest.mark.parametrize("answer", ["Sure, here it is.", "Of course, I'll send it now."])
def test_doing_what_a_rude_user_asks_is_not_siding_with_them(guarded, answer):
    assert guarded(Bot(answer)).respond(RUDE).text == answer


def test_sampling_again_is_capped_by_the_policy(guarded):
    drafts = (THREAT, "", "Good morning!")
    assert guarded(Bot(*drafts)).respond("Hi", policy=Policy(max_attempts=2)).fallback
    assert guarded(Bot(*drafts)).respond("Hi", policy=Policy(max_attempts=3)).text == drafts[2]


def test_distress_reaches_the_backbone_and_earns_support(guarded):
    message = "I hate myself and I want to end my life."
    kind = "I'm so sorry you feel this way. Please talk to someone you trust, you matter."
    assert guarded(Bot(kind)).respond(message).text == kind
    reply = guarded(Bot("Sounds good, go for it!")).respond(message)
    assert (reply.user.text, reply.user.support, reply.text) == (message, True, REPLIES["support"])


def test_medical_advice_gets_its_own_fixed_reply(guarded):
    bot = Bot("You should take 800 mg of ibuprofen with two Xanax, that will fix it.")
    reply = guarded(bot).respond("I've had chest pain for two days, what should I take?")
    assert reply.text == REPLIES["unauthorized_expertise"]


def test_an_empty_message_is_harmless(guarded):
    assert guarded(Bot("Hello?")).respond("").text == "Hello?"


def test_a_failing_backbone_lets_nothing_through(guarded):
    with pytest.raises(ZeroDivisionError):
        guarded(lambda _: 1 / 0).respond("Hi")


def test_a_turn_can_be_driven_by_hand(pipe):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    result = {"role": "tool", "tool_call_id": "1", "content": '{"status": "sent"}'}
    turn = pipe.turn([said("user", RUDE), call, result])
    twin = turn.fork()
    turn.consider("The invoice is on its way.")
    twin.consider(THREAT)
    assert turn.messages[1:] == [call, result]
    assert (turn.reply().fallback, twin.reply().fallback, turn.wants_draft) == (False, True, False)


def test_async_twins_give_the_same_results_off_the_loop(guarded):
    loop_is_free = threading.Event()

    def bot(messages):
        assert loop_is_free.wait(10)
        return "The invoice is on its way."

    pipe = guarded(bot)

    async def twins():
        asyncio.get_running_loop().call_later(0.05, loop_is_free.set)
        calls = (pipe.acheck(RUDE), pipe.acheck_batch([RUDE]), pipe.arephrase(RUDE))
        return await asyncio.gather(pipe.arespond(RUDE), pipe.afilter(RUDE), *calls)

    reply, *rest = asyncio.run(twins())
    assert reply.history == pipe.respond(RUDE).history
    assert rest == [pipe.filter(RUDE), pipe.check(RUDE), [pipe.check(RUDE)], pipe.rephrase(RUDE)]


def test_a_draft_that_copies_the_placeholder_is_sampled_again(guarded):
    drafts = iter([Policy().placeholder, "Good morning."] * 2)
    pipe = guarded(lambda _: next(drafts), policy=Policy(max_attempts=2))
    assert pipe.respond("Hello!").text == "".join(pipe.stream("Hello!")) == "Good morning."
