# The user, drives, mutexes and access lists.

class StandInIdentity {
    [string] $Name = 'BOX\ops'
    [hashtable] $User = @{ Value = 'S-1-5-21-1-2-3-1001' }

    static [StandInIdentity] GetCurrent() { return [StandInIdentity]::new() }
}

class StandInPrincipal {
    StandInPrincipal([StandInIdentity] $identity) {}

    [bool] IsInRole([Security.Principal.WindowsBuiltInRole] $role) {
        return $role -eq 'Administrator' -and -not [IO.File]::Exists("$env:WINDOWS_STATE/not-elevated")
    }
}

class StandInDrive {
    hidden [string] $Root

    StandInDrive([string] $root) {
        if ($root -cnotmatch '\A[A-Z]:\\\z') { throw [ArgumentException]::new('Object must be a root directory') }
        $this.Root = $root
    }

    [long] get_AvailableFreeSpace() {
        if ($this.Root -ne 'C:\') { throw [IO.DriveNotFoundException]::new("Could not find the drive '$($this.Root)'.") }
        return [System.IO.DriveInfo]::new("$env:WINDOWS_STATE/C").AvailableFreeSpace
    }
}

# .NET's own named mutexes would be shared by every test on this machine. These are locked files,
# which the kernel frees too when their holder dies.
class StandInMutex {
    hidden [string] $File
    hidden [IO.FileStream] $Lock

    StandInMutex([bool] $owned, [string] $name) {
        if ($owned) { throw 'no stand-in for a mutex that starts owned' }
        $this.File = [StandInMutex]::Find($name)
        if (-not [IO.File]::Exists($this.File)) { try { [IO.File]::WriteAllText($this.File, '') } catch [IO.IOException] {} }
    }

    static [string] Find([string] $name) {
        if ($name -cnotmatch '\AGlobal\\[^\\/]{1,250}\z') { throw [ArgumentException]::new("$name is no global mutex's name") }
        return "$env:WINDOWS_STATE/mutexes/$($name.Substring(7))"
    }

    static [StandInMutex] OpenExisting([string] $name) {
        if (-not [IO.File]::Exists([StandInMutex]::Find($name))) { throw [Threading.WaitHandleCannotBeOpenedException]::new() }
        return [StandInMutex]::new($false, $name)
    }

    [bool] WaitOne([int] $milliseconds) {
        $clock = [Diagnostics.Stopwatch]::StartNew()
        while (-not $this.TryLock()) {
            if ($clock.ElapsedMilliseconds -ge $milliseconds) { return $false }
            [Threading.Thread]::Sleep(10)
        }
        return $true
    }

    hidden [bool] TryLock() {
        if ($this.File.EndsWith('/_MSIExecute') -and [IO.File]::Exists("$env:WINDOWS_STATE/msiexec/busy")) { return $false }
        try { $this.Lock = [IO.File]::Open($this.File, 'Open', 'ReadWrite', 'None') } catch [IO.IOException] { return $false }
        return $true
    }

    [void] ReleaseMutex() {
        if (-not $this.Lock) { throw [ApplicationException]::new('The mutex is not owned.') }
        $this.Lock.Dispose()
        $this.Lock = $null
    }

    [void] Dispose() {
        if ($this.Lock) { throw 'a mutex was closed while it was held' }
    }
}

class StandInAcl {
    [string] $Rules
    [string] $Sddl

    [void] SetSecurityDescriptorSddlForm([string] $rules, [Security.AccessControl.AccessControlSections] $sections) {
        if ($sections -ne 'Access') { throw 'no stand-in for owners or auditing' }
        $this.Rules = $rules
    }
}

function Get-Acl([Parameter(Mandatory)] [string] $LiteralPath) {
    $acl = [StandInAcl]::new()
    $acl.Sddl = 'O:BAG:SYD:AI(A;ID;FA;;;SY)(A;ID;FA;;;BA)'
    if ([IO.File]::GetUnixFileMode((Convert-Path -LiteralPath $LiteralPath)).HasFlag([IO.UnixFileMode]::OtherRead)) {
        $acl.Sddl += '(A;ID;0x1200a9;;;BU)'
    }
    $acl
}

function Set-Acl([Parameter(Mandatory)] [string] $LiteralPath, [Parameter(Mandatory)] [object] $AclObject) {
    if ($AclObject.Rules -cnotmatch '\AD:P(\(A;(OICI)?;FA;;;(SY|BA|S-1-5-21-1-2-3-1001)\))+\z') {
        throw "no stand-in for an access list that is not private: $($AclObject.Rules)"
    }
    [IO.File]::SetUnixFileMode($LiteralPath, 'UserRead, UserWrite, UserExecute')
}
