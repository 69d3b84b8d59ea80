# The stage: a folder beside the destination, in which the new folder is made, and through which the
# old one leaves. A dry run has its stage in the temporary folder.
#
# What a stage holds tells how far its run has come, so one function clears up after an error and a
# killed run alike. `old` is the destination's former self, which is never removed: it is put back, or
# kept as a backup. Only once it is known to hold nothing of value does it become `spent`.

# The name is short, since a path may have only 259 characters. It ends in the id of its process.
function Get-StageStem([hashtable] $Found) {
    $bytes = [Text.Encoding]::UTF8.GetBytes($Found.Name.ToUpperInvariant())
    '.volley-unpack.' + (Get-Sha256 $Found.Name { [IO.MemoryStream]::new($bytes, $false) }).Substring(0, 8) + '.'
}

# Sets Stage, Download in a private part of it, and Tree. A file keeps the access list that it has
# inherited when it moves, so the tree has the destination's from the start.
function Open-Stage([hashtable] $Want) {
    $found = Find-Target $Want.Path
    if ($Task.DryRun) {
        $Want.Stage = New-PrivateFolder $env:TEMP
    } else {
        $Want.Stage = [IO.Path]::Combine([IO.Path]::GetDirectoryName($found.Native), (Get-StageStem $found) + $PID)
    }
    $private, $Want.Tree = [IO.Path]::Combine($Want.Stage, 'private'), [IO.Path]::Combine($Want.Stage, 'new')
    $Want.Download = [IO.Path]::Combine($private, 'archive')
    Invoke-FileCall "write in the folder of $($Want.Path)" {
        $null = [IO.Directory]::CreateDirectory($private), [IO.Directory]::CreateDirectory($Want.Tree)
        Protect-Folder $private
        if ($found.Kind -eq 'folder' -and -not $Task.DryRun) { Copy-AccessList $found.Native $Want.Tree }
    }
}

function Copy-AccessList([string] $From, [string] $To) {
    $wanted = (Get-Acl -LiteralPath $From).Sddl -creplace '\A.*?(?=D:)'
    $acl = Get-Acl -LiteralPath $To
    if (($acl.Sddl -creplace '\A.*?(?=D:)') -ceq $wanted) { return }
    $acl.SetSecurityDescriptorSddlForm($wanted, [Security.AccessControl.AccessControlSections]::Access)
    Set-Acl -LiteralPath $To -AclObject $acl
}

function Close-Stage([hashtable] $Want) {
    if ($Want.Stage) { Clear-Stage $Want $Want.Stage }
    $Want.Stage = $null
}

function Clear-KilledRun([hashtable] $Want) {
    $found = Find-Target $Want.Path
    if ($found.Kind -eq 'special') { return }
    $above, $stem = [IO.Path]::GetDirectoryName($found.Native), (Get-StageStem $found)
    if (-not [IO.Directory]::Exists($above)) { return }
    foreach ($stage in Invoke-FileCall "read the folder of $($Want.Path)" { [IO.Directory]::GetDirectories($above, "$stem*") }) {
        $id = [IO.Path]::GetFileName($stage).Substring($stem.Length) -as [int]
        if (-not $id -or (Find-Target $stage).Kind -ne 'folder' -or (Test-StageInUse $stage $id)) { continue }
        Clear-Stage $Want $stage
        $backup = $Task.Fields['backup_path']
        if ($backup) { Add-Warning "An earlier run was stopped after it had replaced $($Want.Path). The old folder is kept as $backup." }
    }
}

# Windows soon gives an id to another process, which has then started after the stage was made.
function Test-StageInUse([string] $Stage, [int] $Id) {
    $process = Get-Process -Id $Id -ErrorAction SilentlyContinue
    if ($Id -eq $PID -or -not $process) { return $false }
    try { $process.get_StartTime() -le [IO.Directory]::GetCreationTime($Stage).AddSeconds(2) } catch { $true }
}

function Clear-Stage([hashtable] $Want, [string] $Stage) {
    $old = [IO.Path]::Combine($Stage, 'old')
    if ([IO.Directory]::Exists($old)) {
        $found = Find-Target $Want.Path
        $place = $Want.Path
        if ($found.Kind -ne 'missing') { $place = Find-BackupPath $found }
        try {
            [IO.Directory]::Move($old, (Get-NativePath $place))
        } catch {
            $Task.Changed = $true
            return Add-Warning "The old $($Want.Path) could not be moved out of $Stage, and is still there."
        }
        if ($found.Kind -ne 'missing') { $Task.Changed, $Task.Fields['backup_path'] = $true, $place }
    }
    Remove-PrivateFolder $Stage
    if ([IO.Directory]::Exists($Stage)) { Add-Warning "The temporary folder $Stage could not be removed." }
}

function Switch-Folder([hashtable] $Want, [hashtable] $Found, [hashtable] $Change) {
    $old = [IO.Path]::Combine($Want.Stage, 'old')
    Invoke-FileCall "write in the folder of $($Want.Path)" { Write-Record $Want ([IO.Path]::Combine($Want.Tree, $RecordName)) }
    if ($Found.Kind -eq 'folder') { Move-Folder $Found.Native $old "replace $($Want.Path)" }
    Move-Folder $Want.Tree $Found.Native "write $($Want.Path)"
    $Task.Changed, $Task.Fields['diff'] = $true, $Change.Expected.diff
    if ($Found.Kind -eq 'folder' -and -not $Change.KeepsOld) {
        # A program may have written to it since it was judged.
        if (Get-EntryAtRisk (Get-EntryList $Want $old $Found.Recorded) $Found.Recorded $Want.Packed) {
            Add-Warning "$($Want.Path) was written to while it was being replaced, so the old folder is kept."
        } else {
            Move-Folder $old ([IO.Path]::Combine($Want.Stage, 'spent')) "remove the old $($Want.Path)"
        }
    }
    Close-Stage $Want
}

# Windows moves no folder while a file in it is open, as a virus scanner has it for a moment.
function Move-Folder([string] $From, [string] $To, [string] $What) {
    foreach ($try in 1..25) {
        try { return [IO.Directory]::Move($From, $To) } catch { $reason = (Get-Reason $_) -replace "( :)? '.*'" }
        Start-Sleep -Milliseconds 200
    }
    Stop-Refused 'file-failed' "Could not ${What}: $reason." 'stop the programs that have a file in it open, and check that this user may write there'
}

# For a folder that has the archive's content already.
function Set-Record([hashtable] $Want, [hashtable] $Found) {
    $draft, $record = [IO.Path]::Combine($Want.Tree, $RecordName), [IO.Path]::Combine($Found.Native, $RecordName)
    Invoke-FileCall "write in $($Want.Path)" {
        Write-Record $Want $draft
        if ([IO.File]::Exists($record)) { [IO.File]::Replace($draft, $record, "$draft.old") } else { [IO.File]::Move($draft, $record) }
    }
    $Task.Changed = $true
}
