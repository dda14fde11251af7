# Builds a wheel and an archive for each system, runs the main job from both, and publishes them on a tag.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    # An old C library lets both builds run on older systems.
    container: ${{ matrix.image }}
    defaults:
      run:
        shell: bash
    env:
      NAME: runlake-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - if: runner.os != 'Linux'
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: runner.os == 'Linux'
        run: echo /opt/python/cp312-cp312/bin >> "$GITHUB_PATH"
      - name: Build
        run: |
          python -m pip install maturin pytest duckdb pandas polars pyarrow
          maturin build --release --out dist
          cargo build --release --locked
          mkdir "$NAME"
          program=runlake
          if [ "$RUNNER_OS" = Windows ]; then program=runlake.exe; fi
          cp "target/release/$program" README.md LICENSE "$NAME"
          cp crates/core/prices/LICENSE "$NAME/LICENSE-prices"
          tar czf "dist/$NAME.tar.gz" "$NAME"
          rm -r "$NAME"
          echo "PROGRAM=$NAME/$program" >> "$GITHUB_ENV"
      - name: Run the main job from the wheel, and from the archive
        run: |
          python -m pip install --no-index --find-links dist runlake
          python -m pytest tests/wheel/test_main_job.py
          tar xzf "dist/$NAME.tar.gz"
          RUNLAKE=$(python -c 'import os; print(os.path.abspath(os.environ["PROGRAM"]))')
          export RUNLAKE
          python -m pytest tests/wheel/test_main_job.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag is the version
        run: ls dist/runlake-"${GITHUB_REF_NAME#v}"-*.whl
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
          rm dist/*.tar.gz
      - uses: pypa/gh-action-pypi-publish@release/v1
