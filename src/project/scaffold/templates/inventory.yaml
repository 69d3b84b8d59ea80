# The machines to run on. `localhost` works without being listed.
# To add your own, take the # off the lines below, and check with `volley inventory show`.

#groups:
#  - name: web                # --targets web
#    targets:
#      - web1.example.com     # over SSH, as your ~/.ssh/config says
#      - web2.example.com
#    config:
#      ssh:
#        user: deploy
#        run-as: root         # with sudo
