
autoload -Uz add-zsh-hook
add-zsh-hook chpwd _berth_hook
_berth_hook
