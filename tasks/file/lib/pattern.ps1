# Turns a pattern into a regular expression of .NET, for text that has one character for each byte.
#
# It accepts only what pattern.awk can give the same meaning in sh. docs/reference/file.md describes
# the dialect.

$PatternSeconds = 30
$PatternClasses = @{
    alpha = 'A-Za-z'; upper = 'A-Z'; lower = 'a-z'; digit = '0-9'; alnum = '0-9A-Za-z'; xdigit = '0-9A-Fa-f'
    space = '\t\v\f\r '; blank = '\t '; punct = '\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e'
    s = '\t\v\f\r '; d = '0-9'; w = '0-9A-Za-z_'
}

# Gives nothing for an empty pattern.
function ConvertTo-LineRegex([string] $Parameter, [string] $Pattern) {
    if (-not $Pattern) { return }
    # Previous is start, atom or other: only an atom can be repeated, and no alternative may be empty.
    $reader = @{ Parameter = $Parameter; Rest = ConvertTo-ByteText $Pattern; Previous = 'start'; Depth = 0 }
    $translated = ''
    while ($reader.Rest.Length -gt 0) {
        $reader.TokenStart = $reader.Rest
        $translated += Read-PatternToken $reader
    }
    $reader.TokenStart = ''
    if ($reader.Depth -or $reader.Previous -eq 'start') { Stop-Pattern $reader }
    [regex]::new($translated, [Text.RegularExpressions.RegexOptions]::None, [timespan]::FromSeconds($PatternSeconds))
}

function ConvertTo-ByteText([string] $Text) { $ByteText.GetString([Text.Encoding]::UTF8.GetBytes($Text)) }

function Stop-Pattern([hashtable] $Reader) {
    $complaint = 'ends too early'
    if ($Reader.TokenStart) { $complaint = "cannot be used from '$([Text.Encoding]::UTF8.GetString($ByteText.GetBytes($Reader.TokenStart)))' on" }
    $hint = "put a backslash before punctuation that stands for itself; the manual's page on file lists what is supported"
    $message = "The parameter $($Reader.Parameter) is a regular expression that $complaint."
    Stop-Refused 'invalid-parameter' $message $hint @{ parameter = $Reader.Parameter }
}

# Takes what fits $Expected from the start of the rest into Taken, and tells whether anything did.
function Read-PatternText([hashtable] $Reader, [string] $Expected) {
    $found = [regex]::Match($Reader.Rest, "\A(?:$Expected)")
    if ($found.Success) { $Reader.Taken, $Reader.Rest = $found.Value, $Reader.Rest.Substring($found.Length) }
    $found.Success
}

function Read-PatternToken([hashtable] $Reader) {
    if ($Reader.Rest -cmatch '\A([*+?]|\{[0-9,])') { return Read-PatternRepetition $Reader }
    $isAtStart = $Reader.Previous -eq 'start'
    if (Read-PatternText $Reader '\(\?:|\((?!\?)') {
        $Reader.Depth++
        $Reader.Previous = 'start'
        return '(?:'
    }
    if (-not $isAtStart -and (Read-PatternText $Reader '\|')) {
        $Reader.Previous = 'start'
        return '|'
    }
    # Elsewhere neither anchor could ever fit, so the character itself was probably meant.
    if (($isAtStart -and (Read-PatternText $Reader '\^')) -or (Read-PatternText $Reader '\$(?=[|)]|\z)')) {
        $Reader.Previous = 'other'
        return $Reader.Taken
    }
    $Reader.Previous = 'atom'
    if (-not $isAtStart -and $Reader.Depth -and (Read-PatternText $Reader '\)')) {
        $Reader.Depth--
        return ')'
    }
    if ($Reader.Rest -cmatch '\A[()|^$]') { Stop-Pattern $Reader }
    Read-PatternAtom $Reader
}

function Read-PatternRepetition([hashtable] $Reader) {
    if ($Reader.Previous -ne 'atom' -or -not (Read-PatternText $Reader '[*+?]|\{[0-9]{1,9}(,[0-9]{0,9})?\}')) { Stop-Pattern $Reader }
    $Reader.Previous = 'other'
    $token = $Reader.Taken
    $bounds = @([regex]::Matches($token, '[0-9]+') | ForEach-Object { [int] $_.Value })
    if ($bounds.Count -gt 0 -and ($bounds[-1] -gt 255 -or $bounds[-1] -lt $bounds[0])) { Stop-Pattern $Reader }
    # Whether a repetition is lazy makes no difference to whether a line fits.
    $null = Read-PatternText $Reader '\?'
    $token
}

function Read-PatternAtom([hashtable] $Reader) {
    if (Read-PatternText $Reader '\.|[\xc0-\xff][\x80-\xbf]*') { return "(?:$($Reader.Taken))" }
    if (Read-PatternText $Reader '\\[sdw]') { return "[$($PatternClasses[$Reader.Taken.Substring(1)])]" }
    if (Read-PatternText $Reader '\\[SDW]') { return "[^$($PatternClasses[$Reader.Taken.Substring(1)])]" }
    if (Read-PatternText $Reader '\[') { return Read-PatternBracket $Reader }
    '\x{0:x2}' -f (Read-PatternCharacter $Reader)
}

# Gives the code of a character, which may have a backslash before it. To some, \< and \> are a word's ends.
function Read-PatternCharacter([hashtable] $Reader) {
    if (Read-PatternText $Reader '\\t') { return 9 }
    if (-not (Read-PatternText $Reader '\\[^A-Za-z0-9<>\x80-\xff]|[^\\\x80-\xff]')) { Stop-Pattern $Reader }
    [int] $Reader.Taken[-1]
}

function Read-PatternBracket([hashtable] $Reader) {
    # This is a class that lacks its outer brackets.
    if ($Reader.Rest -cmatch '\A:[a-z]+:\]') { Stop-Pattern $Reader }
    $set = '['
    if (Read-PatternText $Reader '\^') { $set += '^' }
    do {
        if (Read-PatternText $Reader '\[:[a-z]{2,}:\]|\\[sdw]') {
            $members = $PatternClasses[($Reader.Taken -creplace '[^a-z]')]
            if (-not $members) { Stop-Pattern $Reader }
            $set += $members
        } else {
            $low = $high = Read-BracketMember $Reader
            if (Read-PatternText $Reader '-(?=[^\]])') { $high = Read-BracketMember $Reader }
            if ($high -lt $low) { Stop-Pattern $Reader }
            $set += '\x{0:x2}-\x{1:x2}' -f $low, $high
        }
    } until (Read-PatternText $Reader '\]')
    $set + ']'
}

function Read-BracketMember([hashtable] $Reader) {
    if ($Reader.Rest -cmatch '\A\[[:.=]') { Stop-Pattern $Reader }
    Read-PatternCharacter $Reader
}
