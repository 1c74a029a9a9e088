# shellcheck shell=sh
# The functions that shell_checks/instrument.py calls from a cell's script. Any POSIX shell can run them.
# The one argument of `__bc_start` is the log, to which they add lines: `failed SITE STATUS`, `seen SITE STATUS`
# or `job SITE PID`.

__bc_start() {
    __bc_log=$1 __bc_jobs='' __bc_owner='' __bc_lenient='' __bc_tested=''
}

# SITE ALLOWED: stop unless the last status is one of those allowed, such as 0,1. Otherwise leave it in $?.
__bc_check() {
    __bc_judge "$?" "$1" "$2"
}

__bc_judge() {
    # 141 is SIGPIPE: the reader had had enough.
    case ,$3,141, in *,$1,*) return "$1" ;; esac
    case $- in *e*) __bc_lenient='' ;; esac
    [ -z "$__bc_lenient$__bc_tested" ] || return "$1"
    echo "failed $2 $1" >>"$__bc_log"
    exit "$1"
}

# SITE: stop if the shell did not understand a test, even in a condition.
__bc_bashism() {
    __bc_tested='' __bc_judge "$?" "$1" 1
}

# SITE: name the place of an `exit`, in case the script fails by it.
__bc_note() {
    echo "seen $1 0" >>"$__bc_log"
}

# Forget the parent's jobs in a subshell, which cannot wait for them.
__bc_own_jobs() {
    # shellcheck disable=SC2016,SC3028
    set -- "${BASHPID:-$(exec /bin/sh -c 'echo $PPID')}"
    [ "$1" = "$__bc_owner" ] || __bc_jobs='' __bc_owner=$1
}

# SITE ALLOWED: remember the job that has just started.
__bc_job() {
    __bc_own_jobs
    [ -z "$__bc_lenient$__bc_tested" ] || return 0
    __bc_jobs="$__bc_jobs$!:$1:$2 "
    echo "job $1 $!" >>"$__bc_log"
}

# Call a function with the PID, SITE and ALLOWED of each job. Keep the jobs for which it fails.
__bc_each_job() {
    __bc_own_jobs
    __bc_rest=$__bc_jobs __bc_jobs=''
    while [ -n "$__bc_rest" ]; do
        __bc_one=${__bc_rest%% *} __bc_rest=${__bc_rest#* }
        __bc_tail=${__bc_one#*:}
        "$1" "${__bc_one%%:*}" "${__bc_tail%:*}" "${__bc_tail#*:}" || __bc_jobs="$__bc_jobs$__bc_one "
    done
}

__bc_collect() {
    command wait "$1" || __bc_tested='' __bc_judge "$?" "$2" "$3" || :
}

__bc_collect_if_awaited() {
    case $__bc_awaited in
    # The script itself gets the status of the last job that it names, and that of any job after -n or %1.
    *" $1 " | *[-%]*) ;;
    '  ' | *" $1 "*) __bc_collect "$@" ;;
    *) return 1 ;;
    esac
}

__bc_collect_if_ended() {
    kill -0 "$1" || __bc_collect "$@"
}

# The shell's `wait` drops the status of every job but the last that it is given.
wait() {
    {
        __bc_awaited=' '
        for __bc_one; do __bc_awaited="$__bc_awaited$__bc_one "; done
        [ $# != 0 ] || __bc_awaited='  '
        __bc_each_job __bc_collect_if_awaited
        command wait "$@"
    } 2>/dev/null
}

# Judge the jobs that have ended with nobody waiting, and leave $? as it was.
__bc_end() {
    set -- "$?"
    __bc_each_job __bc_collect_if_ended
    return "$1"
}
