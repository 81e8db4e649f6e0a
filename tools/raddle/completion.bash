# Completes raddle's commands and options, from its own help. For zsh, run
# `autoload -U bashcompinit && bashcompinit` before sourcing this.

_raddle() {
  local current=${COMP_WORDS[COMP_CWORD]} command=("${COMP_WORDS[0]}") help commands word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}" ""; do
    help=$("${command[@]}" --help 2>/dev/null)
    commands=$(sed -n '/^SUBCOMMANDS:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    [[ -n $word ]] && grep -qxF -e "$word" <<<"$commands" || break
    command+=("$word")
  done
  if [[ $current == -* ]]; then
    commands=$(grep -E '^ {2,10}-' <<<"$help" | grep -oE -e '--[a-z][a-z0-9-]*' | sort -u)
  fi
  # With no match, the shell offers files.
  COMPREPLY=($(compgen -W "$commands" -- "$current"))
}

complete -o default -F _raddle raddle
