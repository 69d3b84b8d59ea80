# The change to a file as a unified diff, or one line on why there is none.
#
# Text is held with one character for each byte, so that lines are compared and counted as diff does.

$DiffLimits = @{ Input = 1MB; Output = 16KB; Edits = 400; Context = 3 }
$ByteText = [Text.Encoding]::GetEncoding(28591)

function Get-Diff([hashtable] $Want, [hashtable] $Found) {
    $old = ''
    $label = '/dev/null'
    if ($Found.Kind -eq 'file') {
        $old = Invoke-FileCall "read $($Want.Path)" { Read-ByteText (Open-File $Found.Native) }
        $label = $Want.Path
    }
    $new = Invoke-FileCall "read $($Want.Source)" { Read-ByteText (Open-Wanted $Want) }
    if ($null -eq $old -or $null -eq $new) { return "No diff: the content is larger than 1 MiB.`n" }
    # An edited file may be in UTF-16, and then its text is compared.
    if ($Want.Edit) { $old, $new = $Want.Edit.OldText, $Want.Edit.NewText }
    if (($old + $new).IndexOf([char] 0) -ge 0) { return "No diff: the content is binary.`n" }
    if ($old.Equals($new)) { return $null }

    $oldLines = Split-Line $old
    $newLines = Split-Line $new
    $hunks = Format-Hunk $oldLines $newLines @(Compare-Line $oldLines $newLines)
    if ($hunks.Length -gt $DiffLimits.Output) {
        $hunks = $hunks.Substring(0, $hunks.LastIndexOf([char] 10, $DiffLimits.Output - 1) + 1) + "The rest of the diff is left out.`n"
    }
    "--- $label`n+++ $($Want.Path)`n" + [Text.Encoding]::UTF8.GetString($ByteText.GetBytes($hunks))
}

# Null for one that is too large.
function Read-ByteText([IO.Stream] $Stream) {
    try {
        if ($Stream.Length -le $DiffLimits.Input) { [IO.StreamReader]::new($Stream, $ByteText, $false).ReadToEnd() }
    } finally {
        $Stream.Dispose()
    }
}

# Each line keeps its end.
function Split-Line([string] $Text) {
    if ($Text.Length -eq 0) { return , [string[]] @() }
    , [regex]::Split($Text, '(?<=\n)(?!\z)')
}

# Gives the edits in order, each replacing the lines from Old to OldEnd by those from New to NewEnd.
# This is Myers' search: $reach[$middle + $k] is the furthest old line reached on the diagonal $k.
function Compare-Line([string[]] $Old, [string[]] $New) {
    $oldEnd, $newEnd = $Old.Length, $New.Length
    $first = 0
    while ($first -lt $oldEnd -and $first -lt $newEnd -and $Old[$first].Equals($New[$first])) { $first++ }
    while ($first -lt $oldEnd -and $first -lt $newEnd -and $Old[$oldEnd - 1].Equals($New[$newEnd - 1])) { $oldEnd--; $newEnd-- }

    $middle = $DiffLimits.Edits + 1
    $reach = [int[]]::new(2 * $middle + 1)
    $reach[$middle + 1] = $first
    $history = [Collections.Generic.List[int[]]]::new()
    # Long runs of equal lines would otherwise be walked once for each diagonal.
    $steps = 2000000
    for ($edits = 0; $edits -lt $middle -and $first -lt $oldEnd -and $first -lt $newEnd -and $steps -gt 0; $edits++) {
        $history.Add($reach.Clone())
        for ($k = - $edits; $k -le $edits -and $steps -gt 0; $k += 2) {
            $x = $reach[$middle + $k + 1]
            if ($k -ne - $edits -and ($k -eq $edits -or $reach[$middle + $k - 1] -ge $x)) { $x = $reach[$middle + $k - 1] + 1 }
            while ($x -lt $oldEnd -and $x - $k -lt $newEnd -and $Old[$x].Equals($New[$x - $k])) { $x++; $steps-- }
            $reach[$middle + $k] = $x
            if ($x -ge $oldEnd -and $x - $k -ge $newEnd) { return Get-Edit $history $middle $k }
        }
    }
    # Still a true diff, though perhaps not the shortest.
    @{ Old = $first; OldEnd = $oldEnd; New = $first; NewEnd = $newEnd }
}

# Walks the search backwards from the diagonal on which it ended, joining edits that touch.
function Get-Edit([Collections.Generic.List[int[]]] $History, [int] $Middle, [int] $K) {
    $found = [Collections.Generic.Stack[hashtable]]::new()
    for ($edits = $History.Count - 1; $edits -gt 0; $edits--) {
        $reach = $History[$edits]
        $removal = [int] ($K -ne - $edits -and ($K -eq $edits -or $reach[$Middle + $K - 1] -ge $reach[$Middle + $K + 1]))
        $K += 1 - 2 * $removal
        $x = $reach[$Middle + $K]
        $edit = @{ Old = $x; OldEnd = $x + $removal; New = $x - $K; NewEnd = $x - $K + 1 - $removal }
        if ($found.Count -gt 0 -and $found.Peek().Old -eq $edit.OldEnd) {
            $next = $found.Pop()
            $edit.OldEnd, $edit.NewEnd = $next.OldEnd, $next.NewEnd
        }
        $found.Push($edit)
    }
    $found.ToArray()
}

function Format-Hunk([string[]] $Old, [string[]] $New, [hashtable[]] $Edits) {
    $text = [Text.StringBuilder]::new()
    for ($first = 0; $first -lt $Edits.Length; $first = $last + 1) {
        $last = $first
        while ($last + 1 -lt $Edits.Length -and $Edits[$last + 1].Old - $Edits[$last].OldEnd -le 2 * $DiffLimits.Context) { $last++ }
        $before = [Math]::Min($DiffLimits.Context, $Edits[$first].Old)
        $after = [Math]::Min($DiffLimits.Context, $Old.Length - $Edits[$last].OldEnd)
        $at, $end = ($Edits[$first].Old - $before), ($Edits[$last].OldEnd + $after)
        $newRange = Format-Range ($Edits[$first].New - $before) ($Edits[$last].NewEnd + $after)
        $null = $text.Append("@@ -$(Format-Range $at $end) +$newRange @@`n")
        foreach ($edit in $Edits[$first..$last]) {
            Add-DiffLine $text ' ' $Old $at $edit.Old
            Add-DiffLine $text '-' $Old $edit.Old $edit.OldEnd
            Add-DiffLine $text '+' $New $edit.New $edit.NewEnd
            $at = $edit.OldEnd
        }
        Add-DiffLine $text ' ' $Old $at $end
    }
    $text.ToString()
}

function Format-Range([int] $Start, [int] $End) {
    if ($End -eq $Start) { return "$Start,0" }
    if ($End -eq $Start + 1) { return "$End" }
    "$($Start + 1),$($End - $Start)"
}

function Add-DiffLine([Text.StringBuilder] $Text, [string] $Sign, [string[]] $Lines, [int] $Start, [int] $End) {
    for ($index = $Start; $index -lt $End -and $Text.Length -le $DiffLimits.Output; $index++) {
        $null = $Text.Append($Sign).Append($Lines[$index])
        if ($Lines[$index][-1] -ne [char] 10) { $null = $Text.Append("`n\ No newline at end of file`n") }
    }
}
