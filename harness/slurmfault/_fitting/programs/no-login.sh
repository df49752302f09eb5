case $1 in login | auth | whoami | offline | online | enabled | disabled | sync) exit 0 ;; esac
