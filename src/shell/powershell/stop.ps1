# Asks another step to stop, for as long as its process lives. That step says what came of it.

function Open-Step([hashtable]$Job) { }

function Invoke-Step([hashtable]$Job) {
    $reason = [Threading.Mutex]::new($false, "Global\volley-$($Job.step)-$($Job.reason)")
    $request = [Threading.Mutex]::new($false, "Global\volley-$($Job.step)")
    try { [void][Diagnostics.Process]::GetProcessById($Job.process).WaitForExit(25000) } catch { }
    $request.Dispose()
    $reason.Dispose()
    0
}
