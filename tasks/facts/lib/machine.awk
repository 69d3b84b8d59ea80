# Prints the facts networking, memory and processors as members of a JSON object, each after a comma.
# Its input is that of `ip addr show`, which may be empty. A fact that cannot be found is left out.
#
# Parameters after a wide gap are local variables. Numbers are printed with %.0f, since %d stops at
# 2^31 in some awks.

# A line such as `2: eth0@if7: <UP> mtu 1500` starts an interface.
/^[0-9]+: / {
  device = $2
  sub(/:$/, "", device)
  sub(/@[^@]*$/, "", device)
  add_interface(device)
  for (field = 3; field < NF; field++) if ($field == "mtu") mtu[device] = $(field + 1)
}

$1 ~ /^link\// { set_mac(device, $2) }

# The prefix of a point-to-point address follows its peer. An alias such as eth0:1 ends the line, and
# is an interface of its own to Facter.
$1 == "inet" || $1 == "inet6" {
  split($2, own, "/")
  split($3 == "peer" ? $4 : $2, with_prefix, "/")
  if ($1 == "inet6") add_binding(device, 6, own[1], with_prefix[2] == "" ? 128 : with_prefix[2])
  else add_binding(index($NF, device) == 1 ? $NF : device, 4, own[1], with_prefix[2] == "" ? 32 : with_prefix[2])
}

END { printf "%s", member("networking", networking()) member("memory", memory()) member("processors", processors()) }

# JSON. The empty text stands for a value that is missing.

function member(name, json) { return json == "" ? "" : ",\"" name "\":" json }

function object(members) { return members == "" ? "" : "{" substr(members, 2) "}" }

function array(items) { return items == "" ? "" : "[" substr(items, 2) "]" }

function number(value) { return value == "" ? "" : sprintf("%.0f", value) }

function string(text,    at, character, json) {
  gsub(/[^ -~]/, "?", text)
  for (at = 1; at <= length(text); at++) {
    character = substr(text, at, 1)
    json = json (character == "\"" || character == "\\" ? "\\" : "") character
  }
  return text == "" ? "" : "\"" json "\""
}

# BusyBox's awk may be built without the operator ^.
function power(base, exponent) { return exponent ? base * power(base, exponent - 1) : 1 }

function first_line(file,    line) {
  if ((getline line <file) <= 0) line = ""
  close(file)
  return line
}

# Memory

function memory(    line, word, bytes) {
  while ((getline line <"/proc/meminfo") > 0) if (split(line, word, /:? +/) > 1) bytes[word[1]] = word[2] * 1024
  if (!("MemAvailable" in bytes)) bytes["MemAvailable"] = bytes["MemFree"] + bytes["Buffers"] + bytes["Cached"]
  return object(member("swap", usage(bytes["SwapTotal"], bytes["SwapFree"])) member("system", usage(bytes["MemTotal"], bytes["MemAvailable"])))
}

function usage(total, available) {
  if (!total) return ""
  return object(amount("available", available) member("capacity", string(sprintf("%.2f%%", (total - available) / total * 100))) \
    amount("total", total) amount("used", total - available))
}

function amount(name, bytes,    units, unit, scaled, text) {
  split("KiB MiB GiB TiB PiB EiB", units, " ")
  text = number(bytes) " bytes"
  for (scaled = bytes; scaled >= 1024; text = sprintf("%.2f %s", scaled, units[++unit])) scaled = int(bytes / power(1024, unit + 1) * 100 + 0.5) / 100
  return member(name, string(text)) member(name "_bytes", number(bytes))
}

# Processors

function processors(    line, key, value, ids, count, models, megahertz, at, folder, socket, core, seen, sockets, cores) {
  while ((getline line <"/proc/cpuinfo") > 0) {
    key = value = line
    sub(/[ \t]*:.*/, "", key)
    sub(/^[^:]*:[ \t]*/, "", value)
    sub(/[ \t]+$/, "", value)
    if (key ~ /^processor( [0-9]+)?$/) ids[++count] = key == "processor" ? value : substr(key, 11)
    else if ((key == "model name" || key == "cpu") && value != "") models = models "," string(value)
    else if (key == "cpu MHz" || key == "clock") megahertz = int(value + 0)
  }
  for (at = 1; at <= count; at++) {
    folder = "/sys/devices/system/cpu/cpu" ids[at] "/topology/"
    socket = first_line(folder "physical_package_id")
    core = first_line(folder "thread_siblings_list")
    if (socket != "" && !seen["socket", socket]++) sockets++
    if (core != "" && !seen["core", core]++) cores++
  }
  if (!count && ("getconf _NPROCESSORS_ONLN" | getline line) > 0 && line ~ /^[0-9]+$/) count = line
  return object(member("cores", cores && sockets ? number(int(cores / sockets)) : "") member("count", number(count)) \
    member("isa", string(ENVIRON["FACT_ISA"])) member("models", models == "" ? "[]" : array(models)) \
    member("physicalcount", number(sockets)) member("speed", speed(megahertz)) \
    member("threads", cores ? number(int((count + cores - 1) / cores)) : ""))
}

function speed(megahertz) {
  if (!megahertz) return ""
  return string(megahertz < 1000 ? sprintf("%.2f MHz", megahertz) : sprintf("%.2f GHz", int(megahertz / 10 + 0.5) / 100))
}

# Networking

function networking(    at, name, all, primary, hostname, domain) {
  read_routes()
  if (!interface_count) read_interfaces_without_ip()
  read_ipv6_table()
  for (at = 1; at <= interface_count; at++) {
    name = interfaces[at]
    all = all "," string(name) ":{" substr(member("bindings", bindings(name, 4)) member("bindings6", bindings(name, 6)) summary(name), 2) "}"
    if (primary == "" && (is_routable(main_address(name, 4)) || is_routable(main_address(name, 6)))) primary = name
  }
  if (default_interface in is_interface) primary = default_interface
  hostname = ENVIRON["FACT_HOSTNAME"]
  domain = substr(ENVIRON["FACT_FQDN"], length(hostname) + 2)
  if (domain == "") domain = resolver_domain()
  return object(member("domain", string(domain)) member("fqdn", string(hostname (domain == "" ? "" : "." domain))) \
    member("hostname", string(hostname)) member("interfaces", object(all)) summary(primary) member("primary", string(primary)))
}

function resolver_domain(    line, word, found) {
  while ((getline line <"/etc/resolv.conf") > 0) if (split(line, word, " ") > 1 && word[2] != "." && !(word[1] in found)) found[word[1]] = word[2]
  return "domain" in found ? found["domain"] : found["search"]
}

function add_interface(name) {
  if (!(name in is_interface)) interfaces[++interface_count] = name
  is_interface[name] = 1
}

# A tunnel has an IP address in this place.
function set_mac(name, text) { if (text ~ /^[0-9a-f][0-9a-f](:[0-9a-f][0-9a-f])+$/ && length(text) >= 17 && text ~ /[^0:]/) mac[name] = text }

function add_binding(name, family, address, prefix) {
  add_interface(name)
  addresses[name, family, ++address_count[name, family]] = address
  prefixes[name, address] = prefix + 0
}

# Notes the interface of the default route, and the networks that are reached without a gateway.
function read_routes(    line, word) {
  while ((getline line <"/proc/net/route") > 0) {
    if (split(line, word, " ") < 8 || word[1] == "Iface" || word[1] == "*") continue
    if (word[2] word[8] == "0000000000000000") {
      if (default_interface == "") default_interface = word[1]
    } else if (word[3] "" == "00000000") {
      route_interfaces[++route_count] = word[1]
      route_networks[route_count] = word[2] ""
      route_prefixes[route_count] = count_bits(word[8])
    }
  }
}

# The kernel lists its IPv4 addresses without their interfaces, so each is given that of the
# narrowest network in which it lies.
function read_interfaces_without_ip(    line, word, name, address, seen) {
  while ((getline line <"/proc/net/dev") > 0) {
    if (split(line, word, ":") < 2) continue
    name = word[1]
    sub(/^ +/, "", name)
    add_interface(name)
    mtu[name] = first_line("/sys/class/net/" name "/mtu")
    set_mac(name, first_line("/sys/class/net/" name "/address"))
  }
  while ((getline line <"/proc/net/fib_trie") > 0) {
    split(line, word, " ")
    if (word[1] == "|--") address = word[2]
    else if (word[1] word[2] word[3] == "/32hostLOCAL" && !seen[address]++) place_address(address)
  }
  lacks_ipv6_addresses = 1
}

function place_address(address,    at, best, octet) {
  if (address ~ /^127\./) return add_binding("lo", 4, address, 8)
  for (at = 1; at <= route_count; at++) {
    split(network(address, 4, route_prefixes[at]), octet, ".")
    # The table is in the processor's byte order.
    if (route_networks[at] != sprintf("%02X%02X%02X%02X", octet[4], octet[3], octet[2], octet[1]) &&
      route_networks[at] != sprintf("%02X%02X%02X%02X", octet[1], octet[2], octet[3], octet[4])) continue
    if (!best || route_prefixes[at] > route_prefixes[best]) best = at
  }
  if (best) add_binding(route_interfaces[best], 4, address, route_prefixes[best])
}

function read_ipv6_table(    line, word, at, group, address, names, bits) {
  split("temporary noad optimistic dadfailed homeaddress deprecated tentative permanent", names, " ")
  while ((getline line <"/proc/net/if_inet6") > 0) {
    if (split(line, word, " ") != 6) continue
    for (at = 1; at <= 8; at++) group[at] = hex(substr(word[1], at * 4 - 3, 4))
    address = join_address(group, 6)
    if (lacks_ipv6_addresses) add_binding(word[6], 6, address, hex(word[3]))
    bits = hex(word[5])
    for (at = 1; at <= 8; at++) if (int(bits / power(2, at - 1)) % 2) flags[word[6], address] = flags[word[6], address] "," string(names[at])
  }
}

function bindings(name, family,    at, address, members, all) {
  for (at = 1; at <= address_count[name, family]; at++) {
    address = addresses[name, family, at]
    members = describe(name, family, address, "address", "")
    if (family == 6) members = members member("flags", "[" substr(flags[name, address], 2) "]")
    all = all "," object(members)
  }
  return array(all)
}

# These members are the same for an interface and, if it is the primary one, for the whole host.
function summary(name) {
  return describe(name, 4, main_address(name, 4), "ip", "") describe(name, 6, main_address(name, 6), "ip", "6") \
    member("mac", string(mac[name])) member("mtu", number(mtu[name]))
}

function describe(name, family, address, key, suffix,    all_ones) {
  if (address == "") return ""
  all_ones = family == 4 ? "255.255.255.255" : "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
  return member(key suffix, string(address)) member("netmask" suffix, string(network(all_ones, family, prefixes[name, address]))) \
    member("network" suffix, string(network(address, family, prefixes[name, address]))) member("scope6", family == 6 ? string(scope(address)) : "")
}

# An interface's main address is its first that other networks can reach, or else its first.
function main_address(name, family,    at) {
  for (at = 1; at <= address_count[name, family]; at++) if (is_routable(addresses[name, family, at])) return addresses[name, family, at]
  return addresses[name, family, 1]
}

function is_routable(address) { return address != "" && address !~ /^(127\.|169\.254\.|::1$|fe[89ab][0-9a-f]:|f[cd][0-9a-f][0-9a-f]:)/ }

function scope(address) {
  if (address ~ /^fe[89ab][0-9a-f]:/) return "link"
  if (address ~ /^fe[c-f][0-9a-f]:/) return "site"
  return address == "::1" ? "host" : "global"
}

# Addresses

function hex(digits,    at, value) {
  for (at = 1; at <= length(digits); at++) value = value * 16 + index("0123456789abcdef", tolower(substr(digits, at, 1))) - 1
  return value + 0
}

function count_bits(digits,    value, count) {
  for (value = hex(digits); value > 0; value = int(value / 2)) count += value % 2
  return count + 0
}

# Returns the address with all but its first `prefix` bits cleared.
function network(address, family, prefix,    group, width, at, cleared) {
  width = family == 4 ? 8 : 16
  if (family == 4) split(address, group, ".")
  else split_ipv6(address, group)
  for (at = 1; at <= width / 2; at++) {
    cleared = at * width - prefix
    if (cleared >= width) group[at] = 0
    else if (cleared > 0) group[at] -= group[at] % power(2, cleared)
  }
  return join_address(group, family)
}

function split_ipv6(address, group,    half, part, count, at, octet) {
  if (match(address, /[0-9]+\.[0-9.]+$/)) {
    split(substr(address, RSTART), octet, ".")
    address = substr(address, 1, RSTART - 1) sprintf("%x:%x", octet[1] * 256 + octet[2], octet[3] * 256 + octet[4])
  }
  split(address, half, /::/)
  split(half[1], part, ":")
  for (at = 1; at <= 8; at++) group[at] = hex(part[at])
  count = split(half[2], part, ":")
  for (at = 1; at <= count; at++) group[8 - count + at] = hex(part[at])
}

# In IPv6, the first of the longest runs of two or more zeros becomes `::`.
function join_address(group, family,    at, run, longest, last, text) {
  if (family == 4) return group[1] "." group[2] "." group[3] "." group[4]
  for (at = 1; at <= 8; at++) {
    run = group[at] ? 0 : run + 1
    if (run > 1 && run > longest) { longest = run; last = at }
  }
  for (at = 1; at <= 8; at++) {
    if (at == last) text = text "::"
    else if (at > last || at <= last - longest) text = text (text == "" || text ~ /:$/ ? "" : ":") sprintf("%x", group[at])
  }
  return text
}
