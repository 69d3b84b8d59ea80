# Completions for Volley, which says itself what may come next.
Register-ArgumentCompleter -Native -CommandName volley -ScriptBlock {
    param($wordToComplete, $commandAst, $cursorPosition)
    $ErrorActionPreference = 'SilentlyContinue'
    $cursor = $cursorPosition - $commandAst.Extent.StartOffset
    $line = $commandAst.Extent.Text.PadRight($cursor)
    $exitCode = $global:LASTEXITCODE
    try {
        $env:VOLLEY_LINE = $line
        $env:VOLLEY_LINE_TO_CURSOR = $line.Substring(0, $cursor)
        $env:VOLLEY_REPLACED = $wordToComplete
        $lines = @(volley completions powershell --offer 2>$null)
    } finally {
        $env:VOLLEY_LINE = $env:VOLLEY_LINE_TO_CURSOR = $env:VOLLEY_REPLACED = $null
        $global:LASTEXITCODE = $exitCode
    }
    # The words come quoted. Given none, PowerShell completes a path.
    foreach ($offer in $lines | Select-Object -Skip 1) {
        $word, $label = $offer.Split("`t")
        if (-not $label) { $label = $word }
        [System.Management.Automation.CompletionResult]::new($word, $word, 'ParameterValue', $label)
    }
}
