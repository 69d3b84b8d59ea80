# Puts a line or a block into a text, or takes it out. All other bytes stay as they are.
#
# Text has one character for each byte. Lines count from 0 here, and from 1 in messages, which never
# quote the file, as it may be private. edit.awk does the same in sh.

# Gives the new text, and sets the edit's Action to none, add, replace or remove, and its Number.
function Edit-Text([hashtable] $Edit, [string] $Text) {
    $orderMark = [regex]::Match($Text, '\A\xef\xbb\xbf').Value
    $whole = Split-Line $Text.Substring($orderMark.Length)
    # Whole has each line with its ending, and Lines without. New lines are to end as the first one does.
    $file = @{ Whole = [Collections.Generic.List[string]]::new($whole); Lines = [string[]] @($whole -creplace '\r?\n?\z'); Break = "`n" }
    if ($Text -cmatch '\A[^\n]*\r\n') { $file.Break = "`r`n" }
    $Edit.Action, $Edit.Number = 'none', 0
    if ($Edit.Kind -eq 'block') { Edit-Block $Edit $file } elseif ($Edit.Removes) { Remove-Line $Edit $file } else { Set-Line $Edit $file }

    # What is written is UTF-8, which a reader of a file in Latin-1, say, would take for other letters.
    $edited = $orderMark + ($file.Whole -join '')
    if ('add', 'replace' -contains $Edit.Action -and "$($Edit.Wanted)$($Edit.Marker)" -cmatch '[\x80-\xff]') {
        $stray = $edited -creplace '[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}'
        if ($stray -cmatch '[\x80-\xff]') { Stop-NotText $Edit.Path "is not in UTF-8, and the $($Edit.Kind) is not plain ASCII" }
    }
    $edited
}

function Format-LineNumber([int[]] $Indexes) {
    $numbers = @($Indexes | Select-Object -First 5 | ForEach-Object { $_ + 1 })
    if ($Indexes.Count -gt 5) { $numbers += '...' }
    $numbers -join ', '
}

# Gives the indexes from $Start up to $End of the lines that fit a parameter's pattern.
function Find-FittingLine([hashtable] $Edit, [string] $Parameter, [string[]] $Lines, [int] $Start, [int] $End) {
    $pattern = $Edit[$Parameter]
    if (-not $pattern) { return }
    try {
        for ($index = $Start; $index -lt $End; $index++) { if ($pattern.IsMatch($Lines[$index])) { $index } }
        return
    } catch [Text.RegularExpressions.RegexMatchTimeoutException] { }
    Stop-Invalid $Parameter "takes too long to try on $($Edit.Path); make it simpler"
}

function Assert-AtMostOne([hashtable] $Edit, [string] $Parameter, [int[]] $Indexes, [string] $Hint) {
    if ($Indexes.Count -le 1) { return }
    $message = "The parameter $Parameter fits $($Indexes.Count) lines of $($Edit.Path) ($(Format-LineNumber $Indexes)), so it was left as it was."
    Stop-Refused 'match-ambiguous' $message $Hint @{ parameter = $Parameter }
}

function Stop-NoAnchor([hashtable] $Edit) {
    Stop-Refused 'match-not-found' "The parameter after fits no line of $($Edit.Path), so it was left as it was." 'add that line first, or correct after'
}

# Gives Start and End of the part that after and before leave, and IsLost if after fits no line.
# The wanted line never bounds the part, or the next run would not find it there.
function Find-Part([hashtable] $Edit, [string[]] $Lines) {
    $isOther = { $Edit.Kind -ne 'line' -or $Edit.Wanted.Count -eq 0 -or -not $Lines[$_].Equals($Edit.Wanted[0]) }
    $part = @{ Start = 0; End = $Lines.Count }
    $anchors = @(Find-FittingLine $Edit 'after' $Lines 0 $Lines.Count | Where-Object $isOther)
    Assert-AtMostOne $Edit 'after' $anchors 'make it fit only one'
    $part.IsLost = $Edit.After -and $anchors.Count -eq 0
    if ($part.IsLost) { return $part }
    if ($Edit.After) { $part.Start = $anchors[0] + 1 }
    $bounds = @(Find-FittingLine $Edit 'before' $Lines $part.Start $Lines.Count | Where-Object $isOther)
    if ($bounds.Count -gt 0) { $part.End = $bounds[0] }
    $part
}

# Gives the index of the one line of the part that fits match, and then those of the wanted line.
function Find-OwnLine([hashtable] $Edit, [string[]] $Lines, [hashtable] $Part) {
    $fitting = @(Find-FittingLine $Edit 'match' $Lines $Part.Start $Part.End)
    Assert-AtMostOne $Edit 'match' $fitting 'make it fit only one, or narrow the search with after and before'
    # Where lines end in a carriage return alone, this one would be the whole file.
    if ($fitting.Count -gt 0 -and $Lines[$fitting[0]].Contains("`r")) { Stop-NotText $Edit.Path "has a carriage return inside line $($fitting[0] + 1)" }
    $fitting
    foreach ($wanted in $Edit.Wanted) {
        for ($index = $Part.Start; $index -lt $Part.End; $index++) { if ($Lines[$index].Equals($wanted) -and $fitting -notcontains $index) { $index } }
    }
}

function Set-Line([hashtable] $Edit, [hashtable] $File) {
    $part = Find-Part $Edit $File.Lines
    if ($part.IsLost) { Stop-NoAnchor $Edit }
    $own = @(Find-OwnLine $Edit $File.Lines $part)
    if ($own.Count -eq 0) { return Add-Text $Edit $File $part $Edit.Wanted }
    $index, $line = $own[0], $Edit.Wanted[0]
    # An indented line shows that it is meant for the block in which it was found.
    if ($line -cnotmatch '\A[ \t]') { Assert-OutsideMatchBlock $Edit $File.Lines $index }
    if ($File.Lines[$index].Equals($line)) { return }
    $File.Whole[$index] = $line + $File.Whole[$index].Substring($File.Lines[$index].Length)
    $Edit.Action, $Edit.Number = 'replace', ($index + 1)
}

function Remove-Line([hashtable] $Edit, [hashtable] $File) {
    $part = Find-Part $Edit $File.Lines
    $own = @(Find-OwnLine $Edit $File.Lines $part)
    if ($own.Count -eq 0) { return }
    if ($part.IsLost) { Stop-NoAnchor $Edit }
    foreach ($index in $own) { $File.Whole[$index] = '' }
    $Edit.Action, $Edit.Number = 'remove', $own.Count
}

function Add-Text([hashtable] $Edit, [hashtable] $File, [hashtable] $Part, [string[]] $Text) {
    $count = $File.Lines.Count
    $index = if ($Edit.After) { $Part.Start } else { $Part.End }
    # A line that opens another block belongs with the line below it. That block's next edit would remove ours.
    if ($index -lt $count -and $index -gt $Part.Start -and $File.Lines[$index - 1] -cmatch '\A[ \t]*[#;</].*BEGIN') { $index-- }
    Assert-OutsideMatchBlock $Edit $File.Lines $index
    if ($index -gt 0 -and $File.Whole[$index - 1] -cnotmatch '\n\z') { $File.Whole[$index - 1] = $File.Lines[$index - 1] + $File.Break }
    $File.Whole.Insert($index, ($Text -join $File.Break) + $File.Break)
    $Edit.Action = 'add'
}

# In sshd's settings, all that follows a Match line holds only for the connections that it names.
function Assert-OutsideMatchBlock([hashtable] $Edit, [string[]] $Lines, [int] $At) {
    if ($Edit.Path -notmatch '[\\/]sshd_config(\z|\.d[\\/])' -or $Edit.After -or $Edit.Before) { return }
    $matchLine = '\A[ \t]*match[ \t=]'
    $settings = @($Edit.Wanted -cnotmatch '\A[ \t]*(#|\z)')
    if ($settings.Count -eq 0 -or $settings[0] -match $matchLine) { return }
    $index = $At - 1
    while ($index -ge 0 -and $Lines[$index] -notmatch $matchLine) { $index-- }
    if ($index -lt 0 -or $Lines[$index] -match '\A[ \t]*match[ \t]+all[ \t]*\z') { return }
    $message = "In $($Edit.Path), the $($Edit.Kind) would be part of the Match block that starts at line $($index + 1), so it was left as it was."
    Stop-Refused 'place-ambiguous' $message "give before='^\s*Match\s' for all connections, or name a Match line with after"
}

# Gives the indexes of the two markers, or nothing. An editor may have indented them.
function Find-Marker([hashtable] $Edit, [string[]] $Lines, [string[]] $Markers) {
    $opening, $closing = foreach ($marker in $Markers) { '\A[ \t]*' + [regex]::Escape(($marker -creplace '\A[ \t]+|[ \t]+\z')) + '[ \t]*\z' }
    $either = [regex]::new("$opening|$closing")
    foreach ($line in $Edit.Wanted) { if ($either.IsMatch($line)) { Stop-Invalid 'block' 'cannot hold its own marker' } }
    $found = @(for ($index = 0; $index -lt $Lines.Count; $index++) { if ($either.IsMatch($Lines[$index])) { $index } })
    if ($found.Count -eq 0 -or ($found.Count -eq 2 -and $Lines[$found[0]] -cmatch $opening -and $Lines[$found[1]] -cmatch $closing)) { return $found }
    $place = "$(if ($found.Count -eq 1) { 'line' } else { 'lines' }) $(Format-LineNumber $found)"
    $message = "The block's markers in $($Edit.Path) ($place) are not one BEGIN and then one END, so it was left as it was."
    Stop-Refused 'markers-damaged' $message 'put them right by hand; without both, there is no telling where the block ends'
}

function Edit-Block([hashtable] $Edit, [hashtable] $File) {
    $markers = $Edit.Marker.Replace('{mark}', 'BEGIN'), $Edit.Marker.Replace('{mark}', 'END')
    $opensAt, $closesAt = Find-Marker $Edit $File.Lines $markers
    if ($null -eq $opensAt) {
        if ($Edit.Removes) { return }
        $part = Find-Part $Edit $File.Lines
        if ($part.IsLost) { Stop-NoAnchor $Edit }
        return Add-Text $Edit $File $part (@($markers[0]) + $Edit.Wanted + $markers[1])
    }
    $size = $closesAt - $opensAt - 1
    if ($Edit.Removes) {
        $File.Whole.RemoveRange($opensAt, $size + 2)
        $Edit.Action = 'remove'
    } elseif ($size -ne $Edit.Wanted.Count -or -not [string]::Join("`n", $File.Lines, $opensAt + 1, $size).Equals($Edit.Wanted -join "`n")) {
        $File.Whole.RemoveRange($opensAt + 1, $size)
        if ($Edit.Wanted.Count -gt 0) { $File.Whole.Insert($opensAt + 1, ($Edit.Wanted -join $File.Break) + $File.Break) }
        $Edit.Action = 'replace'
    }
}
