# A running shell has no library, so it would start a Go program with no filter. It loads the
# library as a plugin, and complains that it is none of its own.
case ${LD_PRELOAD-} in */berth-preload/libberth.so)
  _berth_library=${LD_PRELOAD##*[: ]}
  case ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} in
  bash) enable -f "$_berth_library" berth ;;
  zsh) MODULE_PATH=${_berth_library%/*} zmodload libberth ;;
  esac 2>/dev/null || :
  ;;
esac
