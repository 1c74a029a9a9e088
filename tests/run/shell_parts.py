"""Shell commands known to be good or bad, and the places in a script where they may stand."""

FILES = {
    "crash.py": "raise SystemExit('crashed')\n",
    "chatty.py": "for n in range(200_000):\n    print(n)\n",
    "words": "a\nb\n",
}
GOOD = [
    "true", "echo 'a || b | c' > /dev/null", "seq 200000 | head -1", "grep z words | wc -l", "x=$(grep -c z words)",
    "ls nope || true", "ls nope | cat || echo none", "! ls nope", "test -f nope && ./nope", "ls nope 2>&- && HAVE=1",
    "if ls nope | cat; then :; fi", "ls nope; s=$?; test $s != 0", 'echo "$(nope 2>/dev/null)"', "true & wait",
    'ls nope; echo "status $?"',
    "sleep 9 & kill $!; wait", 'ls nope & wait $! || echo "it failed"', "g() { ls nope; return 1; }; g || :",
    'x=$(nope); [ -z "$x" ]', "for n in 1 2; do [ $n = 1 ] && echo $n; done | sort", "echo a | cat | cat",
    "(set +xe; ls nope; true)", "(set +o errexit; ls nope | cat)", "command -v nope && nope", "echo é | cat",
    "sleep 0 & a=$!; sleep 0 & wait $a $!", "sleep 0 & (true & wait); wait", "rm nope 2>/dev/null",
    'echo "`true` `true`"',
    "ls nope 2>/dev/null | wc -l", 'has() { command -v "$1"; }; has nope && nope',
]  # fmt: skip
BAD = [
    "false", "nope", "ls nope", "ls nope | cat", "ls nope | awk 'NR==1 || NR==2'", "cat nope > /dev/null && ./app",
    "x=$(ls nope)", "export x=$(ls nope)", "echo `nope`", "for f in $(ls nope); do :; done", "./nope & wait",
    "ls nope & true & wait", "ls nope & a=$!; true & wait $a $!", "ls nope | cat & wait", "echo a > nope/file",
    "while read -r x; do :; done < nope", "(exit 3)", "h() { return 3; }; h", "ls nope | cat || exit 1",
    "trap 'echo bye' EXIT; ls nope", "(set +e; set -ue; ls nope | cat)", "ls nope | cat; s=$?", "grep a nope | wc -l",
    "echo a | cat | ls nope | cat", "echo ${nope:?} | cat", "{ echo a; exit 3; } | cat",
    "cp nope a && echo copied", "ls nope && echo a > made", "k() { ls nope; }; k && ./app",
]  # fmt: skip
GOOD_IN_BASH = [
    "n=0; ((n++))", "false | cat; s=${PIPESTATUS[0]}", "diff <(echo a) <(echo a)", "head -1 <(yes)",
    "[[ a == b ]] && nope", "true; time { true; }", "cat >/dev/null 2>&1 <<< a",
    "e() { true; }; export -f e; bash -c e",
]  # fmt: skip
BAD_IN_BASH = [
    "cat <(ls nope)", "trap 'echo failed' ERR; ls nope", "ls nope |& cat", "time ls nope | cat", "echo ${a b}",
    "echo $((1 / 0))", "while read -r x; do :; done < <(ls nope)",
]  # fmt: skip
BAD_IN_SH = ["source ./words", "if [[ a = a ]]; then :; fi", "if [ a == a ]; then :; fi"]
# Each runs its part once, and handles no failure in it.
PLACES = [
    "PART; true", "{ PART; true; }", "( PART; true)", "if true; then PART; true; fi", "for i in 1; do PART; true; done",
    "f() { PART; true; }; f", "case a in a) PART; true;; esac", "{ PART; true; } | cat", "y=$( PART; true)",
]  # fmt: skip
PLACES_ON_SEVERAL_LINES = [
    "PART  # use || true to ignore", "if\n  false\nthen :\nelif true &&\n  ! false\nthen\n  PART\nfi",
    "cat <<END | cat; true\nfalse | cat 'é\nEND\nPART", "cat <<-'A' <<B\n\t$(nope)\n\tA\nB\nPART",
    "echo a | cat | cat\ntrue && true > /dev/null\nPART", "echo a |\n  # a remark\n  cat \\\n  -\nPART",
]  # fmt: skip
