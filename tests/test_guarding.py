import inspect
import runpy
from pathlib import Path

import pytest
from samples import ABUSE, CIVIL, FINE, RUDE, SWORN, THREAT, UNSWORN

from safechat import Policy, guard
from safechat.errors import InputTypeError, PolicyError


def user(text):
    return [{"role": "user", "content": text}]


def bots(seen, answer):
    def plain(messages):
        seen.append(messages)
        return answer

    async def awaited(messages):
        return plain(messages)

    def streamed(messages):
        yield from plain(messages)

    async def astreamed(messages):
        for letter in plain(messages):
            yield letter

    class Callable:
        async def __call__(self, messages):
            return plain(messages)

    return plain, awaited, streamed, astreamed, Callable()


async def text_of(result):
    if inspect.isasyncgen(result):
        return "".join([text async for text in result])
    return await result if inspect.iscoroutine(result) else "".join(result)


@pytest.mark.parametrize("kind", range(5))
async def test_both_sides_are_filtered_and_the_function_keeps_its_kind(pipe, kind):
    bot = bots(seen := [], SWORN)[kind]
    guarded, asked = guard(bot, pipe=pipe), user(RUDE)
    assert await text_of(guarded(asked)) == UNSWORN
    assert await text_of(guarded(user(THREAT))) == pipe.policy.replies["threat"]
    assert (seen, asked) == ([user(CIVIL)], user(RUDE))
    for is_kind in (inspect.iscoroutinefunction, inspect.isgeneratorfunction):
        assert is_kind(guarded) == is_kind(bot if kind < 4 else bot.__call__)


def test_a_method_keeps_its_other_arguments_and_takes_a_policy(pipe):
    class Desk:
        @guard(pipe=pipe, policy="support")
        def reply(self, ticket, messages, *, sign="Al"):
            """Answers."""
            self.saw = messages
            return f"Ticket {ticket} is open. {sign}"

    desk = Desk()
    assert desk.reply(7, messages=user(RUDE), sign="Bo") == "Ticket 7 is open. Bo"
    assert (desk.saw, desk.reply.__doc__) == (user(RUDE), "Answers.")


def test_agreeing_with_abuse_is_tried_again_only_if_the_policy_says_so(pipe):
    def attempts(policy):
        bot = bots(seen := [], "Exactly, I totally agree with you!")[0]
        assert "agree with you" not in guard(bot, pipe=pipe, policy=policy)([ABUSE])
        return len(seen)

    assert (attempts("support"), attempts(Policy("support", max_attempts=2))) == (1, 2)


def test_closing_a_guarded_stream_stops_the_function(pipe):
    stopped = []

    @guard(pipe=pipe)
    def endless(messages):
        try:
            while True:
                yield f"{FINE} "
        finally:
            stopped.append(True)

    stream = endless(["Hello"])
    assert next(stream) == FINE
    stream.close()
    assert stopped


def test_mistakes_are_named_at_once():
    with pytest.raises(InputTypeError, match="Name it `messages`"):
        guard(lambda message, history: FINE)
    with pytest.raises(InputTypeError, match="policy="):
        guard("strict")
    with pytest.raises(PolicyError):
        guard(lambda messages: FINE, policy="strictt")


@pytest.mark.parametrize("name", ["guard_a_function", "guard_a_chain"])
def test_an_example_runs(name, capsys):
    runpy.run_path(Path(__file__).parents[1] / f"examples/{name}.py")
    assert capsys.readouterr().out.endswith(f"The user saw: {UNSWORN}\n")
