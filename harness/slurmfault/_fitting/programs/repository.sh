# With a fixed date the commit has the same id in each run. It is its own upstream, for `git pull`.
cd /shared/work && export GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' &&
    git init -q -b main --template= && git config remote.origin.url . &&
    git config branch.main.remote origin && git config branch.main.merge refs/heads/main &&
    git -c user.name=user -c user.email=user@login commit -q --allow-empty -m 'A stand-in'
