"""Evaluates Jinja with Ansible's own templating, for tests/jinja_filters/ansible.rs.

The input is a JSON list of texts, each with whether it is that of a template file. The output has
what each renders to, or null if Ansible refuses it.
"""

import json
import re
import sys

from ansible import template
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.plugins import loader

from yaml import YAMLError

# Later releases need these two.
getattr(loader, "init_plugin_loader", lambda: None)()
trust = getattr(template, "trust_as_template", str)

templar = template.Templar(loader=DataLoader(), variables={})


def render(text, is_file):
    try:
        return templar.template(trust(text), convert_data=False, escape_backslashes=not is_file)
    except (AnsibleError, re.error, YAMLError, ValueError, LookupError, AttributeError):
        return None


json.dump([render(*case) for case in json.load(sys.stdin)], sys.stdout)
