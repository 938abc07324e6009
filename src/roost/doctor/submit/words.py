"""Values that are taken more literally than their author meant: there is no shell, and words need quotes."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from roost.condor.dry_run import WITNESS
from roost.doctor.scan import brief, unquoted
from roost.doctor.submit.facts import DryRunJob, SubmitFacts, command_of
from roost.doctor.vocabulary import KEYWORDS, is_attribute
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement

BARE_WORD = Rule(
    "bare-word", Severity.WARNING, "Text without double quotes is an attribute name, so undefined."
)
SHELL_VARIABLE = Rule("shell-variable", Severity.WARNING, "`$NAME`, `${NAME}` and `~` stay as they are.")
NO_SHELL = Rule("shell-in-arguments", Severity.WARNING, "Redirections, pipes and wildcards need a shell.")
QUOTING = Rule(
    "wrong-quoting", Severity.WARNING, "Quotes or separators do not group the words as they seem to."
)
BACKSLASH = Rule("stray-backslash", Severity.WARNING, "A backslash stays in a file name or an argument.")
GETENV = Rule("getenv-all", Severity.WARNING, "`getenv = true` copies secrets into the job's history.")
SECRET = Rule("secret-in-job", Severity.WARNING, "A password or token would be readable in the job's ad.")

PATH_COMMANDS = (
    *("executable", "input", "output", "error", "log", "initialdir"),
    *("transfer_input_files", "transfer_output_files"),
)
_EXPRESSIONS = re.compile(
    r"my\..*|requirements|rank|requiregpus|request\w+|periodic(hold|release|remove)|onexit(hold|remove)"
)
_WORD = r"(?:'[^']*'|[A-Za-z_][\w.-]*)(?![\w.(\[-]|\s+\()"
_LEFT_SIDE = re.compile(
    r"(?<![\w.])(\w+)\s*[=!]\??=\s*(?:TARGET\.)?(?:OpSys\w*|Arch|Machine)\b", re.IGNORECASE
)
RIGHT_SIDE = re.compile(rf"(?:==|!=|=\?=|=!=|\sis\s|\sisnt\s|\bregexp\()\s*({_WORD})", re.IGNORECASE)
_STATUSES = {"idle": "1", "running": "2", "removed": "3", "completed": "4", "held": "5"}
_VARIABLE = re.compile(r"(?<!\$)\$(?:\{(\w+)[^}]{0,80}\}|([A-Za-z_]\w*)\b(?!\())")
_OPERATOR = re.compile(r"\d?>>?(&\d|[\w./$-]*)|&>.*|<[\w./-]*|\|\|?|&&?|;|`.*")
# The same with no space around them. `pt>20` and `a|b` are a cut and a pattern.
_TIGHT_OPERATOR = re.compile(
    r"[\w./-]+(?:(>>?)[\w/-]+\.(?:txt|out|log|err|csv|dat|json)|(\|)(?:sort|tee|grep|gzip|head|tail|wc)|(;))"
)
_DOUBLED_QUOTES = re.compile(r""""(?:[^']*\s)?''([^\s'][^' ]* [^']*)''(?=\s|"$)""")
_SHELLS = re.compile(r"(ba|da|z|k|t?c)?sh")
# These give operators, `$` and `*` a meaning of their own, or hand them to a shell.
_EVALUATORS = re.compile(
    r"ssh|find|expr|test|[gm]?awk|sed|grep|perl|watch|parallel|su|xargs|cmd\.exe|.*\.bat"
)
_SECRET_NAME = re.compile(
    r"(^|_)(PASSWORD|PASSWD|SECRET|TOKEN|API_?KEY|SECRET_ACCESS_KEY|SECRET_KEY)$", re.IGNORECASE
)


def bare_words(facts: SubmitFacts) -> Iterator[Finding]:
    known = {name for job in facts.jobs[:1] for name in job.ad} | KEYWORDS | facts.site.attributes
    known |= {
        statement.key.removeprefix("my.")
        for statement in facts.assignments
        if statement.key.startswith("my.")
    }

    def is_text(word: str) -> bool:
        first = re.split(r"[.-]", word)[0]
        return word.startswith("'") or not (first.lower() in known or is_attribute(first))

    for job in facts.distinct_jobs:
        for statement in job.commands.values():
            if not _EXPRESSIONS.fullmatch(command_of(statement)):
                continue
            value = statement.value
            if "$(" in value:
                value = job.ad.get(command_of(statement).removeprefix("my."), "")
            sides = (*RIGHT_SIDE.findall(unquoted(value)), *_LEFT_SIDE.findall(unquoted(value)))
            whole = re.fullmatch(r"('[^']*'|[A-Za-z_]\w*)(?: ?[-/.] ?\w+)*", value)
            if whole and statement.key.startswith(("my.", "request")) and is_text(whole[1]):
                yield _bare_word(statement, value, statement.value)
            elif word := next(filter(is_text, sides), None):
                macro = re.search(r"(?<=[=\s])\$\(\w+\)", unquoted(statement.value))
                yield _bare_word(statement, word, macro[0] if macro and word not in statement.value else word)


def _bare_word(statement: Statement, word: str, written: str) -> Finding:
    message = f"{word} has no double quotes, so it is read as an attribute name, and is undefined."
    if word.lower() in ("yes", "no"):
        better = str(word.lower() == "yes").lower()
    elif word.lower() in _STATUSES and "jobstatus" in statement.value.lower():
        better = _STATUSES[word.lower()]
    else:
        better = "NUMBER" if statement.key.startswith("request") else '"' + written.strip("'") + '"'
    mended = re.sub(rf"(?<![\w.]){re.escape(written)}(?![\w.])", lambda _: better, statement.value)
    return statement.finding(BARE_WORD, message, f"Write `{statement.name} = {brief(mended)}`.")


def _evaluated(job: DryRunJob, facts: SubmitFacts) -> bool:
    program = facts.file_at(job.path(job.text("Cmd")))
    name = PurePosixPath(job.text("Cmd")).name
    evals = program and program.head.startswith(b"#!") and re.search(rb"\beval\s|sh -l?c\s", program.head)
    return bool(_EVALUATORS.fullmatch(name) or evals)


def arguments_of(job: DryRunJob) -> list[str]:
    """As the program gets them, but with the quotes that group words left on."""
    return re.findall(r"(?:'[^']*'|\S)+", job.text("Arguments")) or job.text("Args").split()


def _operator(word: str) -> tuple[str, str] | None:
    """The word, and the part of it that starts with a shell's operator."""
    if tight := _TIGHT_OPERATOR.fullmatch(word):
        return word, tight[tight.lastindex or 0]
    return (word, word) if _OPERATOR.fullmatch(word) else None


def shell_in_arguments(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        statement, words = job.said("arguments"), arguments_of(job)
        if not statement or _evaluated(job, facts):
            continue
        quoted = set(re.findall(r"'([^' ]*)'", statement.value))
        loose = dict.fromkeys(word for word in words if "'" not in word and word not in quoted)
        wrap = "put the command in a script, and make that the executable."
        if job.text("Args") and re.search(r"(?<!\S)'[^' ]* [^']*'(?!\S)", job.text("Args")):
            message = f"Single quotes group words only inside double quotes; this is {len(words)} arguments."
            yield statement.finding(
                QUOTING, message, f'Write `{statement.name} = "{brief(statement.value)}"`.'
            )
        elif doubled := _DOUBLED_QUOTES.match(statement.value):
            message = f"Two single quotes are an empty group, so `{doubled[1]}` is not one argument."
            yield statement.finding(QUOTING, message, f"Write '{doubled[1]}', with one quote on each side.")
        elif found := next(filter(None, map(_operator, loose)), None):
            word, operator = found
            place = f"one of the program's {len(words)} arguments" if words[1:] else "the program's argument"
            message = f"There is no shell: `{word}` is simply {place}."
            command = {">": "output", "2>": "error", "<": "input"}.get(re.split(r"(?<=[<>])", operator)[0])
            yield statement.finding(
                NO_SHELL, message, f"Use `{command} = FILE`. Or {wrap}" if command else wrap.capitalize()
            )
        elif patterns := [
            word
            for before, word in zip(["", *words], words, strict=False)
            if word in loose and re.fullmatch(r"[\w./-]*(\*[\w-]*\.\w+|/\*)", word) and before[:2] != "--"
        ]:
            message = f"There is no shell: the program gets `{patterns[0]}`, not the files that match it."
            yield statement.finding(NO_SHELL, message, f"Use `queue file matching {patterns[0]}`. Or {wrap}")
        elif not _SHELLS.fullmatch(PurePosixPath(job.text("Cmd")).name) or "-c" not in statement.value:
            yield from _variables(statement, re.sub(r"'[^']*'", "", statement.value))


def shell_variables(facts: SubmitFacts) -> Iterator[Finding]:
    places = facts.setting("environment", *PATH_COMMANDS)
    used = "\n".join(statement.value.lower() for statement in places)
    macros = [statement for statement in facts.assignments if f"$({statement.key})" in used]
    for statement in dict.fromkeys((*places, *macros)):
        yield from _variables(statement, statement.value)


def _variables(statement: Statement, value: str) -> Iterator[Finding]:
    if found := _VARIABLE.search(value):
        name = found[found.lastindex or 0]
        macro = (
            name.lower() in ("process", "procid", "cluster", "clusterid", "item", "step") or name.islower()
        )
        fix = f"Write $({name})." if macro else f"Write $ENV({name}) for its value when you submit."
        if name.startswith(("SLURM_", "PBS_", "SGE_")):
            fix = "$(Cluster) is the submission's number, and $(Process) the job's index in it."
        yield statement.finding(SHELL_VARIABLE, f"No shell expands {found[0]}; it stays as written.", fix)
    elif found := re.search(r"`[^`]+`", value):
        fix = "Write the value itself, or work it out in the job's script."
        yield statement.finding(SHELL_VARIABLE, f"No shell runs {brief(found[0])}; it stays as written.", fix)
    elif re.search(r"""(^|[\s,=:"'])~/|=~($|[\s;"'])""", value):
        yield statement.finding(
            SHELL_VARIABLE, "No shell expands ~; it stays as written.", "Write $ENV(HOME)."
        )
    elif command_of(statement) in ("output", "error", "log") and (found := re.search("%[jAax]", value)):
        fix = "$(Cluster) is the submission's number, and $(Process) the job's index in it."
        yield statement.finding(SHELL_VARIABLE, f"{found[0]} is Slurm's; here it stays as written.", fix)


def wildcards_in_outputs(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        if pattern := next((name for name in job.text("TransferOutput").split(",") if "*" in name), None):
            message = (
                f"Wildcards are not expanded: the job would be held for want of a file called {pattern}."
            )
            fix = "Name a directory that holds them; or remove the line, and every new file comes back."
            yield job.finding("transfer_output_files", NO_SHELL, message, fix)


def literal_punctuation(facts: SubmitFacts) -> Iterator[Finding]:
    windows = any('"WINDOWS"' in job.ad.get("requirements", "").upper() for job in facts.jobs[:1])
    for statement in facts.setting("arguments", "environment", *PATH_COMMANDS):
        value, is_path = statement.value, command_of(statement) not in ("arguments", "environment")
        if not (windows or re.match(r"\w:\\", value)) and re.search(
            r"\\\$\w*\(" + (r"|\\" if is_path else ""), value
        ):
            better = brief(re.sub(r"\\(?=[$ _])", "", value).replace("\\", "/"))
            message = "The backslash escapes nothing: it stays in the " + ("name." if is_path else "value.")
            yield statement.finding(BACKSLASH, message, f"Write `{statement.name} = {better}`.")
        elif command_of(statement) in ("input", "output", "error", "log") and re.fullmatch(
            r"([\"']).+\1", value
        ):
            fix = f"Write `{statement.name} = {brief(value[1:-1])}`."
            yield statement.finding(QUOTING, "The quotes become part of the file's name.", fix)
        elif command_of(statement) == "environment":
            yield from _separators(statement)


def _separators(statement: Statement) -> Iterator[Finding]:
    new_style = statement.value.startswith('"')
    bare = re.sub(r"'[^']*'", "''", statement.value)
    if found := re.search(
        r"=[^\s=]*([;,])\s*[A-Z_]+=" if new_style else r"=[^;=]*[^;\s=]( ) *[A-Z_][A-Z\d_]*=", bare
    ):
        wrong = {";": "A semicolon", ",": "A comma", " ": "A space"}[found[1]]
        message = f"{wrong} does not separate variables here, so the first one takes the rest as its value."
        fix = 'Put the whole list in double quotes, with spaces between: `environment = "A=1 B=2"`.'
        yield statement.finding(QUOTING, message, fix)
    elif not new_style and (found := re.search(r"(?:^|;)\s*(\w+)\s+=", bare)):
        message = f"The space before `=` becomes part of the name, so {found[1]} is not set."
        yield statement.finding(QUOTING, message, f"Write `{found[1]}=VALUE`, with no spaces.")


def secrets(facts: SubmitFacts) -> Iterator[Finding]:
    copied = {job.said("getenv") for job in facts.distinct_jobs if WITNESS in job.text("Environment")}
    for statement in facts.setting("getenv"):
        if statement in copied or re.fullmatch(r"true|t|yes|1|\*", statement.value, re.IGNORECASE):
            message = "Every variable of your shell, secrets too, is copied into the job and its history."
            yield statement.finding(GETENV, message, "List the ones that it needs: `getenv = PATH, HOME`.")
            return
    for job in facts.distinct_jobs:
        # A count, a flag or a path is no secret, whatever its name.
        settings = r"(?:^|[\s;'])(\w+)=(?!/|\d+(?:[\s;]|$))[^\s;]{6}"
        for name in re.findall(settings, job.text("Environment") or job.text("Env")):
            if _SECRET_NAME.search(name):
                listed = name in getattr(job.said("environment"), "value", "")
                message = f"{name} would be stored in the job's ad and history, which others can read."
                fix = (
                    "Put the secret in a file that only you can read, and send it with transfer_input_files."
                )
                yield job.finding("environment" if listed else "getenv", SECRET, message, fix)


CHECKS = (bare_words, shell_in_arguments, shell_variables, wildcards_in_outputs, literal_punctuation, secrets)
