#!/bin/sh
# The site's health check, which runs before each job: the local disk must have a megabyte free.
[ "$(/bin/df -k --output=avail /tmp | /usr/bin/tail -1)" -ge 1024 ]
