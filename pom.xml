<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.jccl</groupId>
  <artifactId>jccl-parent</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Collective communication for the JVM, on host and GPU memory.</description>

  <modules>
    <module>core</module>
    <module>cli</module>
    <module>nccl</module>
    <module>spark</module>
    <module>bench</module>
    <module>examples</module>
    <module>packaging</module>
  </modules>

  <properties>
    <maven.compiler.release>25</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <spark.version>4.3.0</spark.version>
    <javadoc.legacy>false</javadoc.legacy>
    <!-- Off: FFM and the Vector API are intended, and users need no JSpecify on their path. -->
    <javac.lint>-Xlint:all,-restricted,-incubating,-exports,-processing,-try</javac.lint>
    <!-- Off: yielding is one of the ways in which a rank waits; and ordinals index tables and travel
         between ranks, which run the same version, but are never stored. -->
    <errorprone>-Xplugin:ErrorProne -Xep:ThreadPriorityCheck:OFF -Xep:EnumOrdinal:OFF</errorprone>
    <jccl.forks>2</jccl.forks>
    <!-- For test JVMs, whose speed is not measured. C2 would take more time than it saves. -->
    <jccl.quick>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC</jccl.quick>
    <jccl.jit>${jccl.quick}</jccl.jit>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
      <version>1.0.0</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>6.1.3</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <useModulePath>false</useModulePath> <!-- for tests only -->
          <compilerArgs>
            <arg>${javac.lint}</arg>
            <!-- Inline concatenation: each indy call site costs a launch several milliseconds. -->
            <arg>-XDstringConcat=inline</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <useModulePath>false</useModulePath>
          <!-- Many tests mostly wait, for a time-out or for a process to start. -->
          <forkCount>${jccl.forks}</forkCount>
          <argLine>${jccl.jit} --enable-native-access=ALL-UNNAMED</argLine>
          <environmentVariables>
            <NCCL_SOCKET_IFNAME>lo</NCCL_SOCKET_IFNAME>
            <JCCL_FLIGHT_DIR>${project.build.directory}/flight</JCCL_FLIGHT_DIR>
          </environmentVariables>
          <systemPropertyVariables>
            <jccl.root>${maven.multiModuleProjectDirectory}</jccl.root>
          </systemPropertyVariables>
          <properties>
            <configurationParameters>
              junit.jupiter.execution.timeout.default = 120 s
              junit.jupiter.execution.timeout.thread.mode.default = SEPARATE_THREAD
            </configurationParameters>
          </properties>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
      <plugin>
        <artifactId>maven-deploy-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- Sources and Javadoc beside each jar: `make install-maven`. -->
    <profile>
      <id>release</id>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-source-plugin</artifactId>
            <version>3.3.1</version>
            <executions>
              <execution>
                <goals>
                  <goal>jar-no-fork</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-javadoc-plugin</artifactId>
            <version>3.12.0</version>
            <configuration>
              <doclint>all,-missing</doclint>
              <legacyMode>${javadoc.legacy}</legacyMode>
              <quiet>true</quiet>
            </configuration>
            <executions>
              <execution>
                <goals>
                  <goal>jar</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
    <!-- jcstress, which takes minutes: `make stress`. -->
    <profile>
      <id>stress</id>
      <modules>
        <module>stress</module>
      </modules>
    </profile>
    <!-- The formatter, Error Prone and NullAway: `make lint`. -->
    <profile>
      <id>lint</id>
      <modules>
        <module>stress</module>
      </modules>
      <build>
        <plugins>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <version>3.5.0</version>
            <configuration>
              <java>
                <googleJavaFormat>
                  <version>1.33.0</version>
                </googleJavaFormat>
              </java>
            </configuration>
          </plugin>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <compilerArgs combine.children="append">
                <arg>-Werror</arg>
                <arg>-XDcompilePolicy=simple</arg>
                <arg>--should-stop=ifError=FLOW</arg>
              </compilerArgs>
              <annotationProcessorPaths>
                <path>
                  <groupId>com.google.errorprone</groupId>
                  <artifactId>error_prone_core</artifactId>
                  <version>2.46.0</version>
                </path>
                <path>
                  <groupId>com.uber.nullaway</groupId>
                  <artifactId>nullaway</artifactId>
                  <version>0.13.2</version>
                </path>
              </annotationProcessorPaths>
            </configuration>
            <executions>
              <execution>
                <id>default-compile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>${errorprone} -Xep:NullAway:ERROR -XepOpt:NullAway:AnnotatedPackages=io.jccl</arg>
                  </compilerArgs>
                </configuration>
              </execution>
              <execution>
                <id>default-testCompile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>${errorprone} -Xep:NullAway:OFF</arg>
                  </compilerArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
