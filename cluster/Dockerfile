# One image for every host; the harness gives each container its role.
# `slurmfault build` assembles the context: this folder, plus the mitigations under lib/.
ARG SUITE=trixie
FROM slurmfault-base:${SUITE}

# Some storage drivers read the whole image after each step, so few steps follow the packages.
LABEL slurmfault=image
WORKDIR /opt/slurmfault
ENTRYPOINT ["tini", "--", "env", "SLURMFAULT_REAL_CLOCK=1", "python3", "-S", "-m", "agent"]
COPY setup/packages.sh /tmp/
ARG SUITE SLURM=24.11 ACCEPT_EXPIRED_INDEX=0
RUN sh /tmp/packages.sh

COPY setup/accounting.sh config/mariadb.cnf config/slurmdbd.conf database/
RUN cd database && sh accounting.sh

COPY . .
RUN sh setup/site.sh && python3 -m compileall -q .
