# Writes the files that follow the job into the folder $step.root, and checks each one's SHA-256.

function New-PrivateFolder([string]$Path) {
    if ($onWindows) {
        $user = [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
        $private = [Security.AccessControl.DirectorySecurity]::new()
        $private.SetSecurityDescriptorSddlForm("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;$user)", 'Access')
        if ($PSVersionTable.PSVersion.Major -gt 5) {
            [IO.FileSystemAclExtensions]::Create([IO.DirectoryInfo]::new($Path), $private) # not in 5.1
        } else {
            [void][IO.Directory]::CreateDirectory($Path, $private)
        }
    } else {
        [void][IO.Directory]::CreateDirectory($Path, [IO.UnixFileMode]448) # not on Windows
    }
}

function Get-EntryPath([string]$Encoded) {
    $relative = $utf8.GetString([Convert]::FromBase64String($Encoded))
    $path = $step.root
    foreach ($name in $relative.Split('/')) {
        # Windows would take a colon for a stream and some names for devices, and drop a last dot or space.
        $odd = $name.IndexOfAny([IO.Path]::GetInvalidFileNameChars()) -ge 0
        if ($odd -or ($onWindows -and $name -match '[. ]$|^(CON|PRN|AUX|NUL|(COM|LPT)\d)(\.|$)')) { throw "no file can be named '$relative' here" }
        $path = [IO.Path]::Combine($path, $name)
    }
    $path
}

function Receive-Entry([string]$Kind, [string]$Word) {
    $step.fault = 'WRITE_ERROR'
    switch ($Kind) {
        'folder' { [void][IO.Directory]::CreateDirectory((Get-EntryPath $Word)) }
        'file' {
            $path = Get-EntryPath $Word
            [void][IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
            # Two names that differ only in case fail here, rather than overwrite each other.
            $step.file = [IO.FileStream]::new($path, [IO.FileMode]::CreateNew, [IO.FileAccess]::ReadWrite)
        }
        'data' {
            $bytes = [Convert]::FromBase64String($Word)
            $step.file.Write($bytes, 0, $bytes.Length)
        }
        'digest' {
            $step.file.Flush()
            $step.file.Position = 0
            $digest = [Security.Cryptography.SHA256CryptoServiceProvider]::new().ComputeHash($step.file)
            $step.file.Dispose()
            if ([Convert]::ToBase64String($digest) -cne $Word) { throw 'a file arrived with another checksum' }
        }
    }
}
