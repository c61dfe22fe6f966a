"""`gradparity explain`, `derive` and `quirks`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gradparity as gp
from gradparity.cli import choices, options, terminal
from gradparity.shared.data.built_in import NAMES
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import one_of
from gradparity.shared.files import require_safe_outputs, write_whole
from gradparity.shared.models import MODELS
from gradparity.shared.text import printable

SUBJECTS = "linear, logistic, softmax, a Python file (which is run), or data."


def explain(
    what: Annotated[str, Argument(help=SUBJECTS)] = "softmax",
    html: options.Html = None,
    backends: options.Frameworks = "all",
    model: Annotated[str | None, Option(help="For data. Default: what suits it.")] = None,
    *,
    code: options.Code,
    derivative: options.Derivative = None,
    reading: ReadOptions,
) -> None:
    """Step through the forward and the backward pass, as a page or as text."""
    from gradparity.usercode.inference import scripts

    require_safe_outputs({"--html": html}, [] if what in MODELS else [choices.input_file(what)])
    if what.endswith(".py"):
        with scripts.load(code.where(Path(what), derivative)) as s:
            found = gp.explain(s.loss, s.grad, *s.args, backends=choices.loaded(backends), **vars(s.stated), **s.kwargs)
    elif what not in MODELS and (what in NAMES or choices.input_file(what)):
        data, problem = choices.problem(what, model, reading)
        found = gp.explain(gp.standardize(problem), backends=choices.loaded(backends))
        found.title += f" on {data.name}"
    else:
        found = gp.explain(one_of("model", what, MODELS), backends=choices.loaded(backends))
    if html:
        found.save(html)
        terminal.remark(f"Wrote {html}.", *found.notes)
    else:
        print(found)


def derive(
    file: Annotated[Path, Argument(help="A Python file with a NumPy loss.")],
    loss: options.Loss = None,
    at: options.At = None,
    wrt: options.Wrt = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the gradient of a loss as standalone NumPy source.

    This runs FILE as Python, so give it only code that you trust.
    """
    from gradparity.checking.reading import reading as read_loss
    from gradparity.teaching.derive.derivation import from_reading
    from gradparity.usercode.inference import scripts

    where = options.Code(loss, None, at, wrt).where(file)
    with scripts.load(where) as s, read_loss(s.loss, s.grad, s.args, s.kwargs, s.stated) as read:
        found = from_reading(read)
    if as_json:
        terminal.print_json({"source": found.source, "notes": found.notes})
    else:
        print(found, end="")
        terminal.remark(*found.notes)


def quirks(
    word: Annotated[str | None, Argument(help="Show the code of the entries whose name has this in it.")] = None,
    backends: options.Frameworks = "all",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Show where the installed frameworks disagree, with each other or with the mathematics."""
    from gradparity.teaching.quirks import observing as live

    require_safe_outputs({"--html": html})
    frameworks = choices.loaded(backends)
    with terminal.progress() as say:
        say("running the snippets")
        found = live.quirks(frameworks, word or "")
    if not frameworks:
        terminal.remark("No framework was run, so only the mathematics' answers are shown.")
    if html:
        write_whole(html, live.page(found))
    if as_json:
        terminal.print_json({"quirks": [row.to_dict() for row in found]})
        return
    rows = []
    for row in found:
        cells: dict[str, object] = dict.fromkeys(frameworks, "")
        for name, answer in row.answers.items():
            cells[name] = answer.text if answer.right else terminal.coloured(f"{answer.text} !", "wrong")
        rows.append({"quirk": row.quirk.name, "expected": row.truth, **cells})
    out = terminal.console()
    legend = "! is not the mathematics' answer. `gradparity quirks WORD` shows an entry's code."
    out.print(terminal.table(rows, text=["quirk"]), f"\n{legend}")
    for row in found:
        out.print(f"\n{row.quirk.name}", style="bold")
        out.print(f"{row.quirk.reason} Fix: {row.quirk.fix}")
        if word:
            for name, answer in row.answers.items():
                code = f"\n# {name}\n{answer.snippet}"
                if name in row.fixed:
                    code += f"\n# With the fix it gives {row.fixed[name].text}: {row.quirk.fixed[name]!r}"
                out.print(printable(code), soft_wrap=True)
