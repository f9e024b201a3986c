# The recipe for every image. `sandbox image build` builds one stage at a time, each on top of the
# one before it, and leaves out those that the settings do not ask for:
#
#     core -> full -> agent (once for each) -> packages -> certificates
#
# `build/` is src/sandbox/data/build. A command that downloads runs under `build/online`, which
# applies the user's mirrors without storing them. Everything comes from Debian, npm, PyPI or
# conda-forge, for amd64 and arm64 alike.
ARG PARENT=debian:trixie-slim


FROM ${PARENT} AS core
USER root
COPY build /tmp/build
RUN /tmp/build/online apt-install \
        bash ca-certificates curl file git git-lfs jq less make nano ncurses-term openssh-client \
        patch procps python-is-python3 python3 python3-pip python3-venv ripgrep tzdata unzip xz-utils

ARG COREPACK_VERSION=0.34.0
ARG NODE_VERSION=24
ARG UV_VERSION=0.14.0
RUN /tmp/build/online pip install "uv==${UV_VERSION}" \
    && /tmp/build/online install-node "${NODE_VERSION}"

# Login shells keep the PATH that they are given, and `pip install --user` needs no further flag.
# Every start imports from the standard library, which is read-only by then, so it is compiled now.
RUN python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "The base needs Python 3.11 or later.")' \
    && git lfs install --system --skip-repo \
    && sed -i 's/^\( *\)PATH=/\1: PATH=/' /etc/profile \
    && printf '[global]\nbreak-system-packages = true\n' > /etc/pip.conf \
    && python3 -m compileall -q -x '/(tests?|site-packages)/' \
        "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"

COPY extra.pem /tmp/extra.pem
RUN /tmp/build/trust /tmp/extra.pem && /tmp/build/finish
ENV LANG=C.UTF-8 \
    EDITOR=nano \
    COREPACK_ENABLE_DOWNLOAD_PROMPT=0 \
    UV_LINK_MODE=copy \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
CMD ["bash"]


FROM ${PARENT} AS full
COPY build /tmp/build
RUN /tmp/build/online apt-install \
        build-essential chromium fonts-dejavu-core fonts-liberation fonts-noto-color-emoji \
        imagemagick pandoc pkg-config poppler-utils python3-dev

ARG MARKITDOWN_VERSION=0.1.10
ARG MQ_VERSION=0.9.3
ARG PLAYWRIGHT_VERSION=1.66.1
ARG TYPST_VERSION=0.15
ENV PLAYWRIGHT_BROWSERS_PATH=/opt/playwright
RUN /tmp/build/online install-full && /tmp/build/finish


FROM ${PARENT} AS agent
COPY build /tmp/build
ARG AGENT
ARG AGENT_PACKAGE
ARG AGENT_VERSION
RUN /tmp/build/online install-agent "${AGENT}" "${AGENT_PACKAGE}@${AGENT_VERSION}" \
    && /tmp/build/finish "${AGENT}"


FROM ${PARENT} AS packages
COPY build /tmp/build
ARG PACKAGES
RUN /tmp/build/online apt-install ${PACKAGES} && /tmp/build/finish --packages ${PACKAGES}


FROM ${PARENT} AS certificates
COPY build /tmp/build
COPY extra.pem /tmp/extra.pem
RUN /tmp/build/trust /tmp/extra.pem && /tmp/build/finish
