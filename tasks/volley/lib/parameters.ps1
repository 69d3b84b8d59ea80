# Checks parameters.
#
# Volley has checked each one against its type in the metadata, and filled in the defaults. What is
# left to check is what a type cannot say, such as that a value suits this platform.

function Stop-Invalid([string] $Parameter, [string] $Complaint) {
    Stop-Task 'invalid-parameter' "The parameter $Parameter $Complaint." @{ parameter = $Parameter }
}

# Assert-Each require_dns $names '\A[a-z]+\z' 'a host name'
function Assert-Each([string] $Parameter, [string[]] $Items, [string] $Pattern, [string] $Expected) {
    foreach ($item in $Items) {
        if ($item -cnotmatch $Pattern) { Stop-Invalid $Parameter "holds '$item', which is not $Expected" }
    }
}

# No service has a slash of either kind in its name. A wildcard would match nothing, and so pass.
function Assert-ServiceName([string] $Parameter, [string[]] $Items) {
    Assert-Each $Parameter $Items '\A[^\x00-\x1f/\\*?]{1,256}\z' "a service's name"
}
