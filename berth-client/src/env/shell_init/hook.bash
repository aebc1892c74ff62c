
_berth_wrap_others() {
  local name code
  for name in _direnv_hook _mise_hook _mise_hook_chpwd _mise_hook_prompt_command; do
    _berth_has $name || continue
    code=$(declare -f $name)
    [[ $code == *_berth_beneath* ]] && continue
    eval "_berth_wrapped$code"
    eval "$name() { _berth_beneath _berth_wrapped$name \"\$@\"; }"
    _berth_root=
  done
}

# bash has no hook for a change of directory, and `cd x && make` never shows a prompt.
# Another tool's function of the same name stays, and the prompt catches up after it.
declare -F cd >/dev/null || function cd { builtin cd "$@" && _berth_hook; }
declare -F pushd >/dev/null || function pushd { builtin pushd "$@" && _berth_hook; }
declare -F popd >/dev/null || function popd { builtin popd "$@" && _berth_hook; }
# The `cd` of mise, and that of RVM, call the functions in this list.
[[ " ${chpwd_functions[*]-} " == *" _berth_hook "* ]] || chpwd_functions+=(_berth_hook)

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
