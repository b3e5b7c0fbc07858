"""Tasks for test_provider.py. The mock model runs one command, and passes if its output has the target."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec
from mayfly_sandbox.inspect import MayflyConfig


@scorer(metrics=[accuracy()])
def tool_said():
    async def score(state, target):
        said = "".join(message.text for message in state.messages if message.role == "tool")
        return Score(value=CORRECT if target.text in said else INCORRECT, answer=said)

    return score


def one_call(tool, arguments, target, sandbox):
    outputs = [ModelOutput.for_tool_call("mockllm/model", tool, arguments), ModelOutput.from_content("mock", "done")]
    for output in outputs:
        output.usage = ModelUsage()  # or it would fetch a tokenizer
    return Task(
        dataset=[Sample("go", target=target, files={"data/word": "from-files\n"}, setup="echo from-setup >made")],
        solver=[use_tools(bash(), text_editor()), generate()],
        scorer=tool_said(),
        model=get_model("mockllm/model", custom_outputs=outputs),
        sandbox=sandbox,
    )


@task
def configured():
    config = MayflyConfig(envs={"WORD": "from-envs"}, workdir="/work")
    command = "echo $(cat data/word made) $WORD $PWD"
    target = "from-files from-setup from-envs /work"
    return one_call("bash", {"command": command}, target, SandboxEnvironmentSpec("mayfly", config))


@task
def injected():
    return one_call("text_editor", {"command": "view", "path": "/made"}, "from-setup", "mayfly")


@task
def built(dockerfile):
    command = "echo $(cat /copied made) $PWD"
    return one_call("bash", {"command": command}, "from-context from-setup /srv", ("mayfly", dockerfile))
