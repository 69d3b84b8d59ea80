# Prints why an archive cannot be extracted without harm, or nothing.
#
# The file `details` has tar -tv's or unzip -l's listing. Each tool words the start of a line in its
# own way, so for tar the file `names` has the plain listing, which tells where the name begins.
# BusyBox prints names as they are, line breaks and all, so a line that could be read in two ways is
# a fault too.

BEGIN {
  permissions = "^[-a-zA-Z][-r][-w][-xsS][-r][-w][-xsS][-r][-w][-xtT]"
  unclear = "a name in it has a line break, or could be misread"
  while ((getline details < "details") > 0) {
    if (format == "zip") read_zip_entry()
    else read_tar_entry()
  }
  if (format == "tar" && (getline name < "names") > 0) fault(unclear)
  for (entry in kind_of) {
    for (above = entry; sub(/\/[^\/]*$/, "", above); ) {
      if (above in kind_of && kind_of[above] != "folder") fault(entry " would be written through " above ", which is a link or a file")
    }
  }
}

function fault(reason) {
  print reason
  exit
}

# A listing does not tell a link from a file, but neither may have anything below it.
function read_zip_entry(    name) {
  if (!match(details, /^ *[0-9]+ +[-0-9]+ +[0-9:]+   /)) fault(unclear)
  name = substr(details, RLENGTH + 1)
  # Info-ZIP lists a control character in this way, and leaves it out when it extracts.
  if (name ~ /\^[@-_]/) fault(unclear)
  gsub(/\\/, "/", name)
  add_entry(name, name ~ /\/$/ ? "folder" : "file or link")
}

function read_tar_entry(    name, type, target) {
  if ((getline name < "names") <= 0 || name ~ permissions || details !~ permissions) fault(unclear)
  type = substr(details, 1, 1)
  target = text_after(" " name (type == "h" ? " link to " : " -> "))
  if (type == "l") {
    if (!is_found) fault(unclear)
    add_entry(name, "link")
  } else if (type == "h" || (type == "-" && is_found)) {
    if (leads_outside(target) || !(plain(target) in kind_of) || kind_of[plain(target)] != "file") {
      fault(name " is a hard link to " target ", which is no file of the archive")
    }
    add_entry(name, "file")
  } else if (type == "-" || type == "d") {
    if (substr(details, length(details) - length(name)) != " " name) fault(unclear)
    add_entry(name, type == "d" ? "folder" : "file")
  } else {
    fault(name " is a device, a pipe or the like")
  }
}

# Also sets is_found.
function text_after(part,    at) {
  at = index(details, part)
  is_found = at > 0
  if (is_found && index(substr(details, at + 1), part)) fault(unclear)
  return is_found ? substr(details, at + length(part)) : ""
}

function leads_outside(name) { return name ~ /^\// || index("/" name "/", "/../") }

# Returns the name without dots and needless slashes.
function plain(name,    parts, n, i, joined) {
  n = split(name, parts, "/")
  for (i = 1; i <= n; i++) if (parts[i] != "" && parts[i] != ".") joined = joined (joined == "" ? "" : "/") parts[i]
  return joined ""
}

# tar may have a later version of a file, which then wins.
function add_entry(name, kind) {
  if (leads_outside(name)) fault("a name in it is absolute, or has .. in it")
  name = plain(name)
  if (name == "" && kind != "folder") fault(unclear)
  if (name in kind_of && (kind_of[name] != kind || kind ~ /link/)) fault(name " is in it twice")
  kind_of[name] = kind
}
