_berth_has() { typeset -f "$1" >/dev/null; }

# Finds the checkout around the current directory, or / outside any, with no process started.
# The kernel resolves each `..`, so symlinks do not mislead it.
_berth_locate() {
  local plain
  _berth_here=$PWD
  while [[ -d $_berth_here && ! $_berth_here -ef / ]]; do
    [[ -e $_berth_here/.git || -e $_berth_here/.jj ]] && return 0
    for plain in "${_berth_plain[@]}"; do
      [[ $_berth_here -ef $plain ]] && return 0
    done
    _berth_here=$_berth_here/..
  done
  _berth_here=/
}

# The link leads to the native program. If an upgrade has broken it, the berth on PATH mends it.
_berth_transition() {
  local _berth_program=@BERTH@ _berth_flag=--transition
  [[ -x $_berth_program ]] || _berth_program=berth
  [[ -n $_berth_root ]] || _berth_flag=--first-transition
  eval "$(command "$_berth_program" shell-init @SHELL@ $_berth_flag 2>/dev/null </dev/null ||
    echo _berth_leave)"
  @PLUGIN@
}

# Sets the variables anew if the checkout has changed, or the policy, or if direnv or mise has
# changed its own.
_berth_follow() {
  local stamp=''
  [[ ! -r @STAMP@ ]] || read -r stamp <@STAMP@ || :
  _berth_locate
  if [[ ! $_berth_here -ef $_berth_root || ${DIRENV_DIFF-} != "$_berth_direnv" ||
    ${__MISE_DIFF-} != "$_berth_mise" || $stamp != "${_berth_stamp-}" ||
    @POLICY@ -nt @STAMP@ ]]; then
    _berth_stamp=$stamp
    _berth_transition
    _berth_locate
    _berth_root=$_berth_here _berth_direnv=${DIRENV_DIFF-} _berth_mise=${__MISE_DIFF-}
  fi
}

# direnv and mise remember the values that they replace, and put them back later. Their hooks
# run through this function, so that they never see one of berth's.
_berth_beneath() {
  local _berth_status=$?
  _berth_lift
  "$@"
  _berth_lower
  _berth_follow
  return $_berth_status
}

# direnv or mise may have run over berth's variables before its hook was wrapped. Unloading it
# and loading it again makes it forget them.
_berth_reload_others() {
  local direnv='' mise=''
  if [[ -n ${DIRENV_DIFF-} && $DIRENV_DIFF != "$_berth_direnv" ]] && _berth_has _direnv_hook; then
    direnv=yes _berth_root=
    eval "$(command sh -c 'cd / && exec direnv export @SHELL@' 2>/dev/null)"
  fi
  if [[ -n ${__MISE_DIFF-} && $__MISE_DIFF != "$_berth_mise" ]] && _berth_has _mise_hook; then
    mise=yes _berth_root=
    eval "$(mise --cd / hook-env --shell @SHELL@ 2>/dev/null)"
  fi
  _berth_follow
  [[ -z $mise ]] || _mise_hook
  [[ -z $direnv ]] || _direnv_hook
}

_berth_hook() {
  # Ctrl-C may have ended another tool's hook while the variables were lifted.
  _berth_lower
  _berth_wrap_others
  if [[ -n ${_BERTH_APPLIED-} ]]; then _berth_reload_others; else _berth_follow; fi
  return 0
}

# Each transition defines these three anew.
_berth_forget() { _berth_lift() { :; }; _berth_lower() { :; }; _berth_leave() { :; }; }
_berth_has _berth_leave || _berth_forget
_berth_lifted=${_berth_lifted-}
_berth_root=
_berth_plain=(/)
# A new shell has inherited what direnv loaded, but mise may have run in it already.
_berth_direnv=${DIRENV_DIFF-}
_berth_mise=${_berth_mise-}
