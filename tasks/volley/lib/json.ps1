# Turns values into JSON that is ASCII, and so the same in every code page.
#
# ConvertTo-Json will not do: it cuts deep values short, and in Windows PowerShell it can write an
# array as an object with `value` and `Count`.

# Marks text that is JSON already, so that Format-Json does not quote it.
function New-RawJson([string] $Json) { [Text.StringBuilder]::new($Json) }

function Format-Json([object] $Value) {
    if ($null -eq $Value) { return 'null' }
    if ($Value -is [Text.StringBuilder]) { return Format-Ascii $Value.ToString() }
    if ($Value -is [bool]) { return $Value.ToString().ToLowerInvariant() }
    if ($Value -is [int] -or $Value -is [long]) {
        return $Value.ToString([Globalization.CultureInfo]::InvariantCulture)
    }
    if ($Value -is [Collections.IDictionary]) {
        $members = foreach ($key in $Value.psbase.Keys) { (Format-JsonString $key) + ':' + (Format-Json $Value[$key]) }
        return '{' + (@($members) -join ',') + '}'
    }
    if ($Value -is [Collections.IList]) {
        $items = foreach ($item in $Value) { Format-Json $item }
        return '[' + (@($items) -join ',') + ']'
    }
    Format-JsonString $Value
}

function Format-JsonString([string] $Text) {
    if ($Text -cmatch '[^ -~]|["\\]') {
        # Half a surrogate pair, which cutting a line can leave, becomes U+FFFD on the way through.
        $Text = [Text.Encoding]::UTF8.GetString([Text.Encoding]::UTF8.GetBytes($Text))
        $Text = $Text.Replace('\', '\\').Replace('"', '\"').Replace("`n", '\n')
        $Text = Format-Ascii $Text
    }
    '"' + $Text + '"'
}

function Format-Ascii([string] $Text) {
    [regex]::Replace($Text, '[^ -~]', { param($Found) '\u{0:x4}' -f [int] $Found.Value[0] })
}
