# shellcheck shell=bash
# The Waypost library for bash 3.2 or later and zsh: `source waypost.sh`.
#
# It defines `waypost` as a function. The first call starts one helper process, and further calls fork
# nothing. `waypost -v VAR ARGS...` and `waypost read -v VAR KEY` assign the output instead of printing it.
#
# The helper is no child of this shell, so `wait` and `$!` never see it. It is reached through FIFOs that
# are opened for each call, so programs inherit nothing. Subshells and background jobs share it by
# taking turns: a call begins by reading the one line that is in the FIFO `turn`, and ends by putting it back.

# Bash takes about as long over a call as the daemon does, in proportion to the words in the functions that it
# calls. So what a call seldom needs is in functions of its own.

# _waypost_send_prefixes PREFIXES defines _waypost_add_own, which adds the variables whose names begin so to
# _waypost_env. The helper says which those are.
if [ -n "${ZSH_VERSION-}" ]; then
  eval '_waypost_command=${(%):-%x}
  _waypost_send_prefixes() { _waypost_pattern="(${1// /|})*"; }
  _waypost_add_own() {
    local _waypost_name
    for _waypost_name in ${(k)parameters[(I)$_waypost_pattern]}; do
      _waypost_env+=("$_waypost_name=${(P)_waypost_name}")
    done
  }'
else
  _waypost_command=${BASH_SOURCE[0]}
  _waypost_send_prefixes() {
    local _waypost_name _waypost_lists=''
    for _waypost_name in $1; do _waypost_lists+=" \${!$_waypost_name*}"; done
    eval '_waypost_add_own() {
      local _waypost_name
      for _waypost_name in '"$_waypost_lists"'; do
        [[ -z ${!_waypost_name+set} ]] || _waypost_env+=("$_waypost_name=${!_waypost_name}")
      done
    }'
  }
fi

# The command beside this file, else the one on PATH.
case $_waypost_command in
  /*) _waypost_command=${_waypost_command%.sh} ;;
  *) _waypost_command=$PWD/${_waypost_command%.sh} ;;
esac
[ -f "$_waypost_command" ] && [ -x "$_waypost_command" ] || _waypost_command=waypost

# Named here, so that a helper which a subshell starts serves this shell too.
_waypost_name_folder() {
  _waypost_folder=${TMPDIR:-/tmp}/waypost-sh.$$.$RANDOM$RANDOM$RANDOM
  case $_waypost_folder in /*) ;; *) _waypost_folder=/tmp/${_waypost_folder##*/} ;; esac
  _waypost_known='' # The same path, once this shell has the helper's prefixes.
}
[ -n "${_waypost_folder-}" ] || _waypost_name_folder
_waypost_known=''
_waypost_send_prefixes WAYPOST_

# Whether the helper's folder is there, and ours. The first call starts the helper.
_waypost_reach() {
  [ "${_waypost_folder:=none}" != none ] || return
  local _waypost_prefixes=''
  # The substitution ends when the helper, which is then ready, closes its output.
  [ -e "$_waypost_folder" ] ||
    _waypost_prefixes=$(command "$_waypost_command" --library-helper "$_waypost_folder" $$ </dev/null &)
  # Even a helper that could not start has said which variables a command needs.
  _waypost_send_prefixes "${_waypost_prefixes:-WAYPOST_}"
  if [ -L "$_waypost_folder" ] || [ ! -O "$_waypost_folder" ]; then
    _waypost_folder=none _waypost_known=''
    return 1
  fi
  # It is empty here if a subshell has started the helper.
  if [ -z "$_waypost_prefixes" ] && builtin read -r _waypost_prefixes <"$_waypost_folder/prefixes"; then
    _waypost_send_prefixes "$_waypost_prefixes"
  fi
  _waypost_known=$_waypost_folder
}

# Sets _waypost_status, _waypost_out and _waypost_err. A status that is no number means: run the command.
# The caller redirects descriptors 8 and 9, which makes the shell restore them afterwards.
#
# Opening a FIFO both ways first keeps the open from blocking. Closing that again lets a read see the end of
# the file when the helper has gone.
# shellcheck disable=SC2094
_waypost_ask() {
  exec 9<>"$_waypost_folder/turn" 8<"$_waypost_folder/turn" 9>&- &&
    builtin read -r -t 1 -u 8 _waypost_out &&
    _waypost_status=lost &&
    exec 9<>"$_waypost_folder/reply" 8<"$_waypost_folder/reply" 9>&- &&
    builtin printf '%s\0' ${#_waypost_env[@]} $# "$PWD" "$_waypost_tty" "${_waypost_env[@]}" "$@" \
      1<>"$_waypost_folder/request" &&
    builtin read -r -d '' -u 8 _waypost_status &&
    case $_waypost_status in
      *+*) _waypost_take_output ;;
      *) builtin printf '\n' 1<>"$_waypost_folder/turn" ;;
    esac
}

# Takes the rest of a reply, and gives back the turn. Bash is slow with a long text, so that is left to cat.
_waypost_take_output() {
  local _waypost_reply=$_waypost_status
  _waypost_status=lost
  IFS= builtin read -r -d '' -u 8 _waypost_out &&
    IFS= builtin read -r -d '' -u 8 _waypost_err &&
    case $_waypost_reply in *+file) exec 8<"$_waypost_folder/output" ;; esac &&
    _waypost_status=${_waypost_reply%+*} &&
    builtin printf '\n' 1<>"$_waypost_folder/turn" || return
  [[ $_waypost_reply != *+file ]] || _waypost_take_file
}

_waypost_take_file() {
  if [ -z "$_waypost_target" ]; then
    command cat <&8 && return
  else
    # The dot keeps the output's own last newlines.
    _waypost_out=$(command cat <&8 && printf .) && _waypost_out=${_waypost_out:0:${#_waypost_out}-1} && return
  fi
  _waypost_status=$? _waypost_out=''
  [ "$_waypost_status" = 141 ] ||
    _waypost_err+=$'waypost: cat could not pass on the output\nnext: check PATH, and where the output goes\n'
}

# Run the command itself. It sees the same variables as the helper, whether they are exported or not.
_waypost_run() (
  # shellcheck disable=SC2163 # They are NAME=value words.
  export "${_waypost_env[@]}" "_WAYPOST_RESEND=${_waypost_status#run}"
  unset -f waypost
  exec "$_waypost_command" "$@"
)

# Finishes a call that the helper has not.
_waypost_take_over() {
  case $_waypost_status:$_waypost_target in
    run*:)
      if _waypost_run "$@"; then _waypost_status=0; else _waypost_status=$?; fi
      ;;
    run*)
      # The status comes last, which also keeps the output's own last newlines.
      _waypost_out=$(_waypost_run "$@" && printf :0 || printf :%s $?)
      _waypost_status=${_waypost_out##*:} _waypost_out=${_waypost_out%:*}
      ;;
    *)
      _waypost_status=3 _waypost_out=''
      _waypost_err=$'waypost: the helper process was ended; a change may have been made\nnext: check with waypost history\n'
      ;;
  esac
}

# Prints or assigns what a call has returned.
_waypost_deliver() {
  case $_waypost_status in [0-9]*) ;; *) _waypost_take_over "$@" ;; esac
  if [[ -n $_waypost_target ]]; then
    # By position, since % is slow on a long text.
    case $_waypost_out in *$'\n') _waypost_out=${_waypost_out:0:${#_waypost_out}-1} ;; esac
    eval "$_waypost_target=\$_waypost_out"
  elif [[ -n $_waypost_out ]]; then
    printf %s "$_waypost_out" || return
  fi
  [[ -z $_waypost_err ]] || printf %s "$_waypost_err" >&2 || :
  return "$_waypost_status"
}

_waypost_call() {
  local _waypost_status=run _waypost_out='' _waypost_err='' _waypost_tty=0 _waypost_env
  _waypost_env=(
    _WAYPOST_RESEND= # So that it is never empty, which old versions of bash take for unset.
    ${CLAUDE_CODE_SESSION_ID+"CLAUDE_CODE_SESSION_ID=$CLAUDE_CODE_SESSION_ID"}
    ${CLAUDE_PID+"CLAUDE_PID=$CLAUDE_PID"}
    ${CODEX_SESSION_ID+"CODEX_SESSION_ID=$CODEX_SESSION_ID"}
    ${CODEX_THREAD_ID+"CODEX_THREAD_ID=$CODEX_THREAD_ID"}
    ${CURSOR_CONVERSATION_ID+"CURSOR_CONVERSATION_ID=$CURSOR_CONVERSATION_ID"}
    ${CLAUDE_PROJECT_DIR+"CLAUDE_PROJECT_DIR=$CLAUDE_PROJECT_DIR"}
    ${HOME+"HOME=$HOME"}
    ${TMPDIR+"TMPDIR=$TMPDIR"}
  )
  [[ -n $_waypost_target || ! -t 1 ]] || _waypost_tty=1
  if { [[ -O ${_waypost_known-} && ! -L $_waypost_known ]] ||
    _waypost_reach; } && [[ $PWD -ef . ]]; then
    _waypost_add_own
    _waypost_ask "$@" || _waypost_name_folder
  else
    _waypost_add_own
  fi 2>/dev/null 8>&2 9>&2
  [[ $_waypost_status$_waypost_target == 0 && -z $_waypost_out$_waypost_err ]] || _waypost_deliver "$@"
}

# -v is the library's own: before any command, or anywhere among the options of `read`.
_waypost_assign() {
  local _waypost_open=1 _waypost_last=''
  local -a _waypost_args
  while [ $# -gt 0 ]; do
    if [ "$1" = -v ] && [ -n "$_waypost_open" ] && [ "$_waypost_last" != --default ]; then
      case ${2-} in
        '' | [0-9]* | *[!A-Za-z0-9_]* | _waypost*)
          printf 'waypost: -v needs the name of a variable\nnext: for example: waypost read -v plan PLAN\n' >&2
          return 1
          ;;
      esac
      _waypost_target=$2
      shift 2
      continue
    fi
    case $_waypost_open:$_waypost_last:$1 in
      1:-[wkC]:* | 1:--workflow:* | 1:--kind:* | 1:*:--workflow* | 1:*:--kind* | 1:*:-[!-]* | 1:*:--json) ;;
      1:*:read) _waypost_open=2 ;;
      1:* | 2:*:--) _waypost_open='' ;;
    esac
    [ -n "$_waypost_open" ] || break
    _waypost_args+=("$1")
    _waypost_last=$1
    shift
  done
  [ $# -gt 0 ] || [ -n "${_waypost_args[*]+set}" ] || set -- --help
  _waypost_call ${_waypost_args[@]+"${_waypost_args[@]}"} ${1+"$@"}
}

waypost() {
  [[ -z ${ZSH_VERSION-} ]] || emulate -L zsh
  # Under another IFS, bash 3.2 joins the elements of an array into one word.
  local IFS=$' \t\n' _waypost_target=''
  (($#)) || set -- --help
  case " $* " in
    *' -v '*) _waypost_assign "$@" || return ;;
    *) _waypost_call "$@" || return ;;
  esac
}
