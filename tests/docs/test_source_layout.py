"""The source keeps the shape that src/README.md describes."""
import pathlib
import re

SOURCE = pathlib.Path(__file__).resolve().parents[2] / "src"
FILES = {path.relative_to(SOURCE).as_posix(): path.read_text() for path in SOURCE.rglob("*.[ch]")}
FOLDERS = re.findall(r"^\| `([a-z/]+/)` \|", (SOURCE / "README.md").read_text().split("## Seams")[0], re.M)


def folder_of(name):
    return max((folder for folder in FOLDERS if name.startswith(folder)), key=len)


def includes(name):
    return [other for other in re.findall(r'^#include "(.+)"', FILES[name], re.M) if other in FILES]


def test_a_folder_includes_only_those_below_it():
    upward = [(name, other) for name in FILES for other in includes(name)
              if FOLDERS.index(folder_of(other)) < FOLDERS.index(folder_of(name))]
    assert FOLDERS[-2:] == ["core/", "util/"]
    assert upward == []


def test_only_its_own_folder_and_the_policy_name_an_implementation():
    owners = {"ISOLATION_": "backend/", "LIMITER_": "limits/", "WORKSPACE_": "workspace/"}
    # A microVM's guest builds a sandbox of its own, and is the policy for it.
    choosers = ("policy/", "core/spec.h", "backend/vm/guest/microvm.c")
    assert [(name, word) for name, text in FILES.items() for word, owner in owners.items()
            if re.search(rf"\b{word}[A-Z]", text) and not name.startswith((owner, *choosers))] == []


def test_each_file_opens_by_saying_what_it_is_for():
    assert [name for name, text in FILES.items() if not text.startswith("/* ")] == []


def test_outside_run_almost_nothing_asks_which_lifetime_it_serves():
    """The policy turns these fields of a request into a spec. Below it, a table (init_ops) stands for them."""
    asks = r"(->|\.)(is_build|is_template|keeps_files|starts_later)\b(?! = )|== JOB_(STEPS|PARALLEL)"
    counts = {name: sum(bool(re.search(asks, line)) for line in text.splitlines()) for name, text in FILES.items()
              if not name.startswith("run/") and name != "backend/spec_codec.c"}
    assert {name for name, count in counts.items() if count and not name.startswith("policy/")} == {"core/job.c", "limits/limiter.c"}
    assert sum(counts.values()) <= 20


def test_a_sandboxs_spec_holds_nothing_of_its_job():
    fields = re.search(r"^struct (?:sandbox_)?spec \{(.*?)^\};", FILES["core/spec.h"], re.S | re.M)[1]
    assert not re.search(r"\b(argv|environment|code|output)[,;]", fields)


def test_nothing_writes_to_a_spec_once_it_is_made():
    outside = {name: text for name, text in FILES.items() if not name.startswith("policy/") and name != "backend/spec_codec.c"}
    assigns = r"(?<![\w.])(?:\w+(?:\.|->))*spec(?:\.|->)[\w.]+ [-+*|&]?= |[.>]spec =\s(?!&|spec\b|\w+(?:\.|->))|PUSH\([\w.>-]*spec\b"
    assert [name for name, text in outside.items() if re.search(assigns, text)] == []
    # An engine's backend makes the spec of the sandbox around it, and a microVM's guest that of the one within.
    assert {name for name, text in outside.items() if re.search(r"(?<!const )struct sandbox_spec \*\w", text)} == {
        "backend/spec_codec.h", "backend/vm/guest/microvm.c", "backend/vm/host/gvisor.c", "backend/vm/host/microvm.c",
        "backend/vm/host/vm.c", "core/common_root.c", "core/common_root.h"}


def test_a_jobs_times_come_from_its_job_spec():
    assert [name for name, text in FILES.items() if name.startswith(("supervise/", "limits/"))
            and re.search(r"limits(\.|->)(timeout_ms|cpu_time_ms)", text)] == []


def test_no_comparison_rests_on_the_order_of_these_enums():
    enums = re.findall(r"enum (?:run_status|key_type|warm_outcome|area|call_meaning|stdin_relay_source) \{(.*?)\}",
                       re.sub(r"/\*.*?\*/", "", "".join(FILES.values()), flags=re.S), re.S)
    values = "|".join(set(re.findall(r"[A-Z_]{2,}", "".join(enums))) - {"STATUS_ERROR"})  # which ends a search of them all
    assert len(enums) == 6
    assert [name for name, text in FILES.items() if re.search(rf" [<>]=? ({values})\b", text)] == []


def test_only_the_supervisor_relays_a_jobs_output_and_words_a_timeout():
    assert [name for name, text in FILES.items()
            if re.search(r"output_relay_move\(|\"stopped after ", text) and not name.startswith("supervise/")] == []
