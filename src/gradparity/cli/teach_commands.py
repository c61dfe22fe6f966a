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
from gradparity.shared.models import BUILT_IN
from gradparity.shared.text import listed, printable

SUBJECTS = "linear, logistic, softmax, mlp, a Python file (which is run), or data."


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

    require_safe_outputs({"--html": html}, [] if what in BUILT_IN else [choices.input_file(what)])
    if choices.is_code(what):
        with scripts.load(code.where(Path(what), derivative)) as s:
            found = gp.explain(s.loss, s.grad, *s.args, backends=choices.loaded(backends), **vars(s.stated), **s.kwargs)
    elif what not in BUILT_IN and (what in NAMES or choices.input_file(what)):
        data, problem = choices.problem(what, model, reading)
        found = gp.explain(gp.standardize(problem), backends=choices.loaded(backends))
        found.title += f" on {data.name}"
    else:
        found = gp.explain(one_of("model", what, BUILT_IN), backends=choices.loaded(backends))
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
    latex: Annotated[bool, Option("--latex", help="Print formulas, and not code.")] = False,
    with_data: Annotated[bool, Option("--with-data", help="Write the loss's global arrays into the source.")] = False,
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
    source = found.with_data if with_data else found.source
    if as_json:
        terminal.print_json({"source": source, "latex": found.latex, "globals": found.globals, "notes": found.notes})
        return
    print(f"{found.latex}\n" if latex else source, end="")
    terminal.remark(*found.notes)
    if found.globals and not (with_data or latex):
        terminal.remark(f"Pass {listed(found.globals)} by name, or use --with-data to write the values in.")


def quirks(
    words: Annotated[
        list[str] | None, Argument(help="Words or API names to search for. The entries found show their code.")
    ] = None,
    backends: options.Frameworks = "all",
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Show where the installed frameworks disagree, with each other or with the mathematics."""
    from gradparity.teaching.quirks import observing as live
    from gradparity.teaching.quirks.searching import search

    require_safe_outputs({"--html": html})
    question = " ".join(words or ()).strip()
    chosen = search(question)  # before the frameworks load, so that a slip of the pen fails at once
    frameworks = choices.loaded(backends)
    with terminal.progress() as say:
        say("running the snippets")
        found = live.observe(chosen, frameworks)
    if not frameworks:
        terminal.remark("No framework was run, so only the expected answers are shown.")
    if html:
        write_whole(html, live.page(found))
    if as_json:
        terminal.print_json({"quirks": [row.to_dict() for row in found]})
        return
    rows = []
    for row in found:
        cells: dict[str, object] = dict.fromkeys(frameworks, "")
        for name, answer in row.answers.items():
            if row.is_wrong(answer):
                cells[name] = terminal.coloured(f"{answer.text} !", "wrong")
            elif row.is_other_convention(answer):
                cells[name] = terminal.coloured(f"{answer.text} ~", "inconclusive")
            else:
                cells[name] = answer.text
        expected = f"{row.truth} *" if row.quirk.convention else row.truth
        rows.append({"quirk": row.quirk.name, "expected": expected, **cells})
    out = terminal.console()
    out.print(terminal.table(rows, text=["quirk"]), "\n! is not the mathematics' answer.")
    out.print("* is one convention of several, and ~ differs from it without being wrong.")
    if not question:
        out.print("`gradparity quirks WORDS` searches the entries, and shows their code.")
    for row in found:
        out.print(f"\n{row.quirk.name}", style="bold")
        out.print(row.quirk.reason, row.summary, f"Fix: {row.quirk.fix} {row.after_fix}".strip(), sep="\n")
        if question:
            for name, answer in row.answers.items():
                code = f"\n# {name}\n{answer.snippet}"
                if name in row.fixed:
                    code += f"\n\n# {name}, with the fix, gives {row.fixed[name].text}\n{row.fixed[name].snippet}"
                out.print(printable(code), soft_wrap=True)
