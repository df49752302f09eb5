# One image for every host; the harness gives each container its role.
# `slurmfault build` assembles the context: this folder, plus the mitigations under lib/.
ARG SUITE=trixie
FROM slurmfault-base:${SUITE}

ARG SUITE
ARG SLURM=24.11
ARG ACCEPT_EXPIRED_INDEX=0
LABEL slurmfault=image
COPY setup/packages.sh /tmp/
RUN sh /tmp/packages.sh

COPY setup /tmp/setup
COPY native /tmp/native
COPY config /tmp/config
RUN sh /tmp/setup/site.sh && sh /tmp/setup/accounting.sh && rm -rf /tmp/*

COPY agent /opt/slurmfault/agent
COPY lib /opt/slurmfault/lib
RUN python3 -m compileall -q /opt/slurmfault

WORKDIR /opt/slurmfault
ENTRYPOINT ["tini", "--", "env", "SLURMFAULT_REAL_CLOCK=1", "python3", "-S", "-m", "agent"]
