# The machines to run on. `localhost` works without being listed.
# To add your own, take the # off the lines below, and check with `volley inventory show`.

#groups:
#  - name: web                # --targets web
#    targets:
#      - web1.example.com     # over SSH, as your ~/.ssh/config and known_hosts say
#      - {name: web2, uri: web2.example.com}   # a short name for an address
#    config:
#      ssh:
#        user: deploy
#        run-as: root         # with sudo
