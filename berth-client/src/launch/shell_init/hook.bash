
# bash has no hook for a change of directory, and `cd x && make` never shows a prompt.
# Another tool's function of the same name stays, and the prompt catches up after it.
declare -F cd >/dev/null || function cd { builtin cd "$@" && _berth_hook; }
declare -F pushd >/dev/null || function pushd { builtin pushd "$@" && _berth_hook; }
declare -F popd >/dev/null || function popd { builtin popd "$@" && _berth_hook; }

_berth_prompt() {
  local last_status=$?
  _berth_hook
  return $last_status
}
if [[ ${PROMPT_COMMAND[*]-} != *_berth_prompt* ]]; then
  PROMPT_COMMAND="_berth_prompt${PROMPT_COMMAND:+;$PROMPT_COMMAND}"
  # Programs that inherited it would not have the function.
  export -n PROMPT_COMMAND
fi
_berth_hook
