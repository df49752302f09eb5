# The first layer of the image that every host runs; layer.Dockerfile makes each of the others.
# slurmfault/_hosts/images.py lists the layers, and writes the layer.sh of each.
ARG PARENT
FROM ${PARENT}
LABEL slurmfault=image
USER root
HEALTHCHECK NONE
WORKDIR /opt/slurmfault
ENTRYPOINT ["/usr/bin/tini", "--", "env", "--unset=SLURM_CONF", "SLURMFAULT_REAL_CLOCK=1", "/usr/bin/python3", "-E", "-S", "-m", "agent"]
COPY . .
RUN ["/bin/sh", "layer.sh"]
