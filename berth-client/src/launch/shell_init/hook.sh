# Finds the checkout around the current directory, or / outside any, with no process started.
# The kernel resolves each `..`, so symlinks do not mislead it.
_berth_locate() {
  local plain
  _berth_here=$PWD
  while [[ -d $_berth_here && ! $_berth_here -ef / ]]; do
    [[ -e $_berth_here/.git ]] && return 0
    for plain in "${_berth_plain[@]}"; do
      [[ $_berth_here -ef $plain ]] && return 0
    done
    _berth_here=$_berth_here/..
  done
  _berth_here=/
}

_berth_hook() {
  _berth_locate
  if [[ ! $_berth_here -ef $_berth_root ]]; then
    eval "$(command @BERTH@ shell-init @SHELL@ --transition 2>/dev/null </dev/null)"
    _berth_locate
    _berth_root=$_berth_here
  fi
}

_berth_root=
_berth_plain=(/)
