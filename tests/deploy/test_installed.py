"""What `cmake --install` puts beside the binary."""

import gzip
import json
import os
import re
import shlex

import pytest
from clusters.tools import call, lacking, require
from harness.binary import BINARY, ROOT, run

# Each prints the completions of the line in $LINE, with the installed files in $SHARE.
BASH = """
source "$SHARE/bash-completion/completions/reprofarm"
compopt() { compgen -f -- "${COMP_WORDS[-1]}"; }
read -ra COMP_WORDS <<<"${LINE}_"
COMP_WORDS[-1]=${COMP_WORDS[-1]%_}
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_reprofarm
printf '%s\n' "${COMPREPLY[@]}"
"""
FISH = 'source $SHARE/fish/vendor_completions.d/reprofarm.fish; complete -C "$LINE" | cut -f 1'
# zsh completes only in a terminal. There, this binds Tab to insert every match.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath+=$SHARE/zsh/site-functions; autoload compinit; compinit -u -D
zle -C all complete-word _generic; bindkey "^I" all; zstyle ":completion:all:*" insert true
zstyle ":completion:all:*" completer _all_matches _complete
show() { print -r -- "$BUFFER" >../completed; BUFFER=exit; zle accept-line }
zle -N show; bindkey "^X" show; print READY$?'
zpty -r shell output '*READY0*'
zpty -w -n shell "$LINE"$'\t\C-X'
zpty -r shell >/dev/null
print -l -- ${${(z)"$(<../completed)"}[${#${(z):-${LINE}_}},-1]%=}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    require("cmake", "python3")
    if not (BINARY.parent / "cmake_install.cmake").exists():
        lacking("needs the binary's build folder")
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", BINARY.parent, "--prefix", folder)
    return folder


def commands(described=None):
    described = described or json.loads(run("--help-json").stdout)
    yield described["name"].split()
    for command in described["commands"]:
        yield from commands(command)


def test_each_command_has_a_sound_man_page_with_every_flag_of_its_help(prefix):
    require("mandoc")
    pages = {path.name: path for path in (prefix / "share/man/man1").iterdir()}
    for page in pages.values():  # Of several files, mandoc decompresses only the first.
        call("mandoc", "-Tlint", "-Wwarning", page)
    listed = re.findall(r"^  ([a-z]+)  ", run("--help").stdout, re.MULTILINE)
    assert len(listed) > 10
    assert {f"reprofarm-{name}.1.gz" for name in listed} <= set(pages)
    for words in commands():
        text = gzip.decompress(pages.pop(f"{'-'.join(words)}.1.gz").read_bytes()).decode()
        flags = re.findall(
            r"^  (?:-h,)?(--[a-z-]+)", run(*words[1:], "--help").stdout, re.MULTILINE
        )
        assert flags
        for flag in flags:
            assert ".TP\n\\fB" + flag.replace("-", "\\-") + "\\fR" in text
    assert pages == {}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("reprofarm ru", {"run", "runs"}),
        ("reprofarm bench ge", {"gemm"}),
        ("reprofarm bench gemm --dev", {"--device"}),
        ("reprofarm agent --once --cred", {"--credentials"}),
        ("reprofarm run --credentials mi", {"mine.toml"}),
        ("reprofarm run mi", {"mine.toml"}),
    ],
)
def test_a_shell_completes_commands_flags_and_files(prefix, tmp_path, shell, line, expected):
    require(shell)
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "mine.toml").touch()
    script = {"bash": BASH, "zsh": ZSH, "fish": FISH}[shell]
    variables = {"SHARE": f"{prefix}/share", "LINE": line, "HOME": str(tmp_path), "TERM": "vt100"}
    variables["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
    output = call(shell, "-c", script, env=variables, cwd=tmp_path / "work", timeout=60)
    assert set(output.split()) == expected


def test_the_notices_cover_each_library_and_the_licences_that_they_cite(prefix):
    require("dpkg-query")
    notices = (prefix / "share/doc/reprofarm/copyright").read_text()
    titles = re.findall(r"^=+\n(.+)\n={100}$", notices, re.MULTILINE)
    for library in ["abseil", "boost", "c-ares", "gcc", "grpc", "openssl", "protobuf", "zlib"]:
        assert any(title.startswith(library) for title in titles)
    assert "/usr/share/common-licenses/Apache-2.0" in titles
    assert ("The CUDA runtime" in titles) == ("\nCUDA " in run("--version").stdout)


def test_the_installed_manuals_links_lead_somewhere(prefix):
    pages = list((prefix / "share/doc/reprofarm").glob("**/*.md"))
    assert len(pages) > 10
    for page in pages:
        links = re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "unit", ["coordinator.service", "agent@cpu.service", "nightly.service", "nightly.timer"]
)
def test_systemd_accepts_a_unit_and_finds_it_hardened(prefix, tmp_path, unit):
    require("systemd-analyze")
    # systemd looks for a bare command only in the system's own folders.
    call("cp", "-r", f"{prefix}/lib/systemd/system/.", tmp_path)
    for service in tmp_path.glob("*.service"):
        service.write_text(service.read_text().replace("Start=reprofarm", f"Start={BINARY}"))
    analyze = f"SYSTEMD_UNIT_PATH={shlex.quote(str(tmp_path))}: systemd-analyze 2>&1"
    assert call("sh", "-c", f"{analyze} verify --man=no reprofarm-{unit}") == ""
    if unit.endswith(".service"):
        security = f"{analyze} security --offline=true --threshold=25 reprofarm-{unit}"
        print(call("sh", "-c", security).splitlines()[-1])


def test_the_chart_has_the_binarys_version():
    version = run("--version").stdout.split()[1]
    chart = (ROOT / "deploy/kubernetes/Chart.yaml").read_text()
    assert re.findall(r"^(?:version|appVersion): (.*)", chart, re.MULTILINE) == [version] * 2


def test_a_build_on_debian_12_needs_only_glibc_2_34():
    require("readelf")
    if os.confstr("CS_GNU_LIBC_VERSION") != "glibc 2.36":
        lacking("needs Debian 12's glibc")
    assert "needs only glibc 2.34" in call(ROOT / "scripts/check_binary.sh", BINARY)


@pytest.mark.parametrize(
    ("function", "library", "message"),
    [("arc4random", "-lc", "glibc 2.36 for arc4random"), ("zlibVersion", "-lz", "libz.so")],
)
def test_a_binary_that_needs_more_is_refused(tmp_path, function, library, message):
    require("gcc", "readelf")
    source = f"int {function}(void); int main(void) {{ return {function}(); }}"
    call("gcc", "-xc", "-", library, "-o", tmp_path / "program", input=source)
    check = [ROOT / "scripts/check_binary.sh", tmp_path / "program"]
    assert message in call("sh", "-c", '"$@" 2>&1', "sh", *check, expect=1)
