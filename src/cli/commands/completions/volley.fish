# Completions for Volley, which says itself what may come next.
function __volley_complete
    set --local --export VOLLEY_LINE (commandline --current-process | string collect)
    set --local --export VOLLEY_LINE_TO_CURSOR (commandline --current-process --cut-at-cursor | string collect)
    command --query volley; or return
    set --local lines (command volley completions fish --offer 2>/dev/null </dev/null)
    set --local token (commandline --current-token --cut-at-cursor)
    set --local flag (string match --regex -- '^--[^=]*=' "$token")
    set --local word (string replace --regex -- '^--[^=]*=' '' "$token")
    switch "$lines[1]"
        case files
            string join \n -- "$flag"(__fish_complete_path "$word")
        case folders
            string join \n -- "$flag"(__fish_complete_path "$word" | string match --regex '^[^\t]*/(?=\t|$)')
        case words
            # fish quotes each word as it inserts it.
            string join \n -- $lines[2..]
    end
end

complete --command volley --erase
complete --command volley --no-files --arguments '(__volley_complete)'
