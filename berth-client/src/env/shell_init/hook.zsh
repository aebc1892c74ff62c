
_berth_wrap_others() {
  local name
  for name in _direnv_hook _mise_hook _mise_hook_chpwd _mise_hook_precmd; do
    [[ -n ${functions[$name]-} && ${functions[$name]} != *_berth_beneath* ]] || continue
    functions[_berth_wrapped$name]=${functions[$name]}
    functions[$name]="_berth_beneath _berth_wrapped$name \"\$@\""
    _berth_root=
  done
}

autoload -Uz add-zsh-hook
add-zsh-hook chpwd _berth_hook
# The first prompt finds the hooks that were loaded after this one.
add-zsh-hook precmd _berth_hook
_berth_hook
